"""Installing eole into an environment of its own, and giving it the same work as a lowres recipe."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from measure import TUNED_ALLOCATOR, Figures, run_json

from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import RNNSettings
from lowres.data.batching.subwords import END, Subwords
from lowres.store.corpora import Pair
from lowres.store.workspace import write_lines

VERSION = "0.6.4"
ENVIRONMENT = Path(__file__).resolve().parent / ".eole"
TIMER = Path(__file__).resolve().parent / "eole_timer.py"
PADDED_PER_REAL_TOKEN = 2920 / 2048  # eole's budget counts padding; this gives it as many real tokens an update


def install() -> None:
    if not (ENVIRONMENT / "bin" / "eole").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        packages = [f"eole=={VERSION}", f"torch=={torch.__version__.split('+')[0]}", "aiohttp"]
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "--quiet", *packages], check=True, stdout=sys.stderr)


class Eole:
    """eole on text that is already cut into the subwords that lowres uses."""

    def __init__(self, folder: Path, recipe: Recipe, subwords: Subwords, pairs: Sequence[Pair]) -> None:
        self.folder, self.recipe, self.subwords = folder, recipe, subwords
        for side, name in enumerate(("train.source", "train.target")):
            self._write_pieces(name, [pair[side] for pair in pairs])
        pieces = subwords.vocabulary[END + 1 :]
        write_lines(folder / "vocabulary", [f"{piece}\t{len(pieces) - rank}" for rank, piece in enumerate(pieces)])

    def train(self, precision: str, seconds: float) -> Figures:
        return self._run("train", self._training_config(precision, 10**6), seconds)

    def save_model(self) -> None:
        """Decoding to a forced length costs the same whatever the weights are, so one update will do."""
        self._run("train", self._training_config("fp32", 1), 0)

    def decode(self, lines: Sequence[str], precision: str, batch_sentences: int, length: int) -> Figures:
        self._write_pieces("input", lines)
        config = {
            "model_path": "run/model",
            "src": "input",
            "output": "output",
            "beam_size": 5,
            "batch_type": "sents",
            "batch_size": batch_sentences,
            "min_length": length,
            "max_length": length,
            "max_length_ratio": 0,
            "compute_dtype": precision,
            "self_attn_backend": "pytorch",
        }
        seconds = self._run("predict", config, 0)
        outputs = (self.folder / "output").read_text(encoding="utf-8").splitlines()
        mean_length = sum(len(line.split()) for line in outputs) / len(outputs)
        return seconds | {"sentences_per_second": len(lines) / seconds["seconds"], "length": mean_length}

    def _run(self, command: str, config: dict[str, Any], seconds: float) -> Figures:
        (self.folder / "config.yaml").write_text(json.dumps(config))
        threads = str(torch.get_num_threads())
        environment = TUNED_ALLOCATOR | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        return run_json([ENVIRONMENT / "bin" / "python", TIMER, command, seconds], environment, self.folder)

    def _write_pieces(self, name: str, lines: Sequence[str]) -> None:
        write_lines(self.folder / name, [" ".join(self.subwords.pieces(ids)) for ids in self.subwords.encode(lines)])

    def _training_config(self, precision: str, updates: int) -> dict[str, Any]:
        train, rates = self.recipe.train, self.recipe.regularization
        return {
            "seed": 1,
            "report_every": 10,
            "src_vocab": "vocabulary",
            "share_vocab": True,
            "vocab_size_multiple": 1,
            "save_data": "run",
            "overwrite": True,
            "data": {"corpus_1": {"path_src": "train.source", "path_tgt": "train.target"}},
            "model": self._model_config(),
            "training": {
                "model_path": "run/model",
                "train_steps": updates,
                "save_checkpoint_steps": updates,
                "bucket_size": 5000,
                "num_workers": 0,
                "batch_type": "tokens",
                "batch_size": round(train.batch_tokens * PADDED_PER_REAL_TOKEN),
                "normalization": "tokens",
                "dropout": [rates.dropout],
                "attention_dropout": [rates.attention_dropout],
                "label_smoothing": rates.label_smoothing,
                "optim": "adam",
                "adam_beta2": train.adam_beta2,
                "learning_rate": train.learning_rate * (self.recipe.model.width * train.warmup_updates) ** 0.5,
                "decay_method": "noam",
                "warmup_steps": train.warmup_updates,
                "max_grad_norm": 0,
                "param_init_method": "xavier_uniform",
                "compute_dtype": precision,
                "use_amp": precision == "fp32",  # bf16 weights, which are faster than its bf16 autocast
                "torch_compile": False,
                "self_attn_backend": "pytorch",
                "log_attention_entropy": False,
            },
        }

    def _model_config(self) -> dict[str, Any]:
        model = self.recipe.model
        shared = {"layers": model.encoder_layers, "share_embeddings": True, "share_decoder_embeddings": True}
        if isinstance(model, RNNSettings):
            return shared | {
                "architecture": "rnn",
                "hidden_size": model.hidden,
                "rnn_type": model.cell.upper(),
                "input_feed": int(model.input_feeding),
                "decoder": {"global_attention": model.attention},
                "embeddings": {"word_vec_size": model.width, "position_encoding_type": None},
            }
        return shared | {
            "architecture": "transformer",
            "hidden_size": model.width,
            "heads": model.heads,
            "transformer_ff": model.feedforward,
            "embeddings": {"word_vec_size": model.width, "position_encoding_type": "SinusoidalInterleaved"},
        }
