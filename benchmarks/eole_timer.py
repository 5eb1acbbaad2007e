"""Runs in eole's environment: its own command on ./config.yaml, with a clock around training or search."""

import json
import os
import sys
import time
from typing import Any

from eole.bin.main import main
from eole.predict.translator import Translator
from eole.trainer import Trainer

UNTIMED_UPDATES = 4
PAD = 1

command, seconds = sys.argv[1], float(sys.argv[2])
train_step, predict_batch = Trainer._train_step, Translator.predict_batch
updates, tokens, started, searching = 0, 0, 0.0, 0.0


def timed_train_step(self: Trainer, batches: list[dict[str, Any]], *arguments: Any, **options: Any) -> None:
    global updates, tokens, started
    real = sum(int((batch["tgt"][:, 1:] != PAD).sum()) for batch in batches)
    train_step(self, batches, *arguments, **options)
    updates, tokens = updates + 1, tokens + real
    if updates <= UNTIMED_UPDATES:
        tokens, started = 0, time.perf_counter()
    elif (elapsed := time.perf_counter() - started) >= seconds:
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        figures = {"tokens_per_second": tokens / elapsed, "parameters": parameters}
        print(json.dumps(figures | {"tokens_per_update": tokens / (updates - UNTIMED_UPDATES)}), flush=True)
        os._exit(0)


def timed_predict_batch(self: Translator, *arguments: Any, **options: Any) -> Any:
    global searching
    before = time.perf_counter()
    result = predict_batch(self, *arguments, **options)
    searching += time.perf_counter() - before
    return result


Trainer._train_step, Translator.predict_batch = timed_train_step, timed_predict_batch
sys.argv = ["eole", command, "-config", "config.yaml"]
main()
print(json.dumps({"seconds": searching}))
