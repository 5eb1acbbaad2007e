"""The baseline: `nn.Transformer` on padded batches, as a researcher would write it. Arguments: precision, seconds.

It gets the batches of recipe `bench` from the corpus `bench` in the current workspace.
"""

import json
import sys
import time

import torch
from torch import Tensor, nn

from lowres import TranslationDataModule, load_recipe
from lowres.core.settings.sections import MAX_TOKENS, TransformerSettings
from lowres.data.batching.packing import Packed
from lowres.data.batching.subwords import PAD
from lowres.models.transformer.network import sinusoids

UNTIMED_UPDATES = 4


class PlainTransformer(nn.Module):
    def __init__(self, settings: TransformerSettings, dropout: float, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, settings.width)
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        self.positions = sinusoids(MAX_TOKENS, settings.width)
        self.dropout = nn.Dropout(dropout)
        sizes = (settings.width, settings.heads, settings.encoder_layers, settings.decoder_layers, settings.feedforward)
        self.transformer = nn.Transformer(*sizes, dropout, batch_first=True, norm_first=True)

    def embed(self, tokens: Tensor) -> Tensor:
        scale = self.embedding.embedding_dim**0.5
        return self.dropout(self.embedding(tokens) * scale + self.positions[: tokens.shape[1]])

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        states = self.transformer(
            self.embed(source),
            self.embed(target),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(target.shape[1]),
            src_key_padding_mask=source == PAD,
            memory_key_padding_mask=source == PAD,
        )
        return states @ self.embedding.weight.T


def padded(rows: Tensor, batch: Packed) -> Tensor:
    return nn.utils.rnn.pad_sequence(list(rows.split(batch.lengths.tolist())), batch_first=True, padding_value=PAD)


def main(precision: str, seconds: float) -> None:
    recipe = load_recipe("bench", {"train.max_updates": 10**6})
    assert isinstance(recipe.model, TransformerSettings)
    data = TranslationDataModule.from_corpus(recipe, "bench")
    model = PlainTransformer(recipe.model, recipe.regularization.dropout, data.vocabulary_size)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4, betas=(0.9, recipe.train.adam_beta2))
    tokens, started = 0, 0.0
    for update, batch in enumerate(data.train_dataloader(), 1):
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            logits = model(padded(batch.source.tokens, batch.source), padded(batch.target.tokens, batch.target))
            loss = nn.functional.cross_entropy(
                logits.flatten(0, 1),
                padded(batch.labels, batch.target).flatten(),
                ignore_index=PAD,
                label_smoothing=recipe.regularization.label_smoothing,
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        tokens += batch.update_tokens
        if update <= UNTIMED_UPDATES:
            tokens, started = 0, time.perf_counter()
        elif time.perf_counter() - started >= seconds:
            break
    parameters = sum(parameter.numel() for parameter in model.parameters())
    print(json.dumps({"tokens_per_second": tokens / (time.perf_counter() - started), "parameters": parameters}))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
