"""Beam-5 speed of a finished run, beside eole with a model of the same size. Run it on an idle machine.

It prints the median and range of the repeats. The manual's figures are for this run:

lowres train bench --corpus iwslt14 --size 5k train.max_updates=700 train.batch_tokens=1024 train.warmup_updates=100
train.learning_rate=0.002 train.validate_every=1000 regularization.dropout=0.1 regularization.attention_dropout=0
regularization.activation_dropout=0
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import eole_peer
import torch
from measure import Figures, alternate, median, print_table, spread

from lowres import Translator
from lowres.core.settings.runtime import Runtime
from lowres.data.batching.subwords import END, Subwords
from lowres.data.corpora.storing import stored_corpus
from lowres.models.decoding.beam_search import beam_search
from lowres.models.decoding.text import length_sorted_batches
from lowres.store.identity import Decoding
from lowres.store.run_lookup import find_finished_run
from lowres.store.run_records import RunResult
from lowres.store.workspace import Workspace
from lowres.training.hardware import Hardware

RATE = "sentences_per_second"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run in the current workspace; its validation sources are translated")
    parser.add_argument("--sentences", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    eole_peer.install()
    workspace = Workspace()
    run = find_finished_run(workspace, options.run)
    result, subwords = RunResult.read(run.result), Subwords(run.subwords.read_bytes())
    pairs = stored_corpus(workspace, result.corpus).read("valid")[: options.sentences]
    lines = [source for source, _ in pairs]
    translator, hardware = Translator.load(options.run, device="cpu"), Hardware.choose(Runtime(device="cpu"))

    def decode() -> Figures:
        started = time.perf_counter()
        translations = translator.translate(lines, raw=False, beam=5)
        rate = len(lines) / (time.perf_counter() - started)
        return {RATE: rate, "length": sum(map(len, subwords.encode(translations))) / len(lines)}

    # eole is held to our mean length, and only its search is timed. Held to it too, lowres does the same work.
    length = round(decode()["length"])

    @torch.no_grad()
    def decode_held() -> Figures:
        started, sources, written = time.perf_counter(), subwords.encode(lines), 0
        for batch in length_sorted_batches(sources, beam=5):
            chosen, limits = [sources[index] for index in batch], [length] * len(batch)
            with hardware.autocast():
                found = beam_search(translator._model, chosen, Decoding(beam=5), hardware.device, [END], limits)
            written += sum(len(hypotheses[0].tokens) for hypotheses in found)
        return {RATE: len(lines) / (time.perf_counter() - started), "length": written / len(lines)}

    free, held = (f"lowres, {hardware.precision}, {how} length" for how in ("free", "held"))
    contenders: dict[str, Callable[[], Figures]] = {free: decode, held: decode_held}
    with tempfile.TemporaryDirectory() as folder:
        eole = eole_peer.Eole(Path(folder), result.spec.recipe, subwords, pairs)
        eole.save_model()
        for precision in ("fp32", "bf16") if hardware.bf16 else ("fp32",):
            for batch in (32, 128):
                name = f"eole {eole_peer.VERSION}, {precision}, {batch} sentences a batch"
                contenders[name] = partial(eole.decode, lines, precision, batch, length)
        measured = alternate(contenders, options.repeats, RATE)
    print(f"{result.parameters / 1e6:.2f} M parameters: {hardware.name}, {hardware.threads} threads\n")
    print_table(
        ["Decoder", "Tokens a sentence", "Sentences/s", "Free lowres is", "Held lowres is"],
        [
            [
                name,
                f"{median(repeats, 'length'):.1f}",
                spread(repeats, RATE),
                *(f"{median(measured[ours], RATE) / median(repeats, RATE):.2f}x" for ours in (free, held)),
            ]
            for name, repeats in measured.items()
        ],
    )


if __name__ == "__main__":
    main()
