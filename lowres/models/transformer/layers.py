"""The Transformer's layers. Their inputs are packed rows, [tokens, width]; only attention sees a padded grid."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lowres.core.settings.sections import Regularization, TransformerSettings
from lowres.data.batching.packing import Packed
from lowres.models.fast.attention import attend, parts_of
from lowres.models.fast.dropout import Dropout
from lowres.models.fast.layout import join_heads, split_heads
from lowres.models.fast.norms import build_norm, project_normed
from lowres.models.fast.precision import widened
from lowres.models.fast.products import Linear
from lowres.models.hooks import UNTAPPED_LAYER, LayerTap
from lowres.models.transformer.cache import LayerCache

# Not cuDNN's, which plans anew for each shape, and nearly every batch and beam step has a new one.
FUSED_ATTENTION = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attention(nn.Module):
    """Multi-head attention, from the queries, keys and values on."""

    def __init__(self, settings: TransformerSettings, dropout: float, block: str = "self_attention") -> None:
        super().__init__()
        self.heads, self.block = settings.heads, block
        self.dropout = Dropout(dropout)
        self.output = Linear(settings.width, settings.width)
        nn.init.xavier_uniform_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def split(self, rows: Tensor, batch: Packed, parts: int, groups: int) -> Tensor:
        grid = split_heads(rows, batch, parts, self.heads, groups)
        # On a CPU each new bf16 shape compiles a kernel, which the small products of a decoding step do not repay.
        return widened(grid) if grid.is_cpu and not self.training else grid

    def forward(
        self,
        grids: Sequence[Tensor],
        bias: Tensor,
        batch: Packed,
        with_weights: bool = False,
        tap: LayerTap = UNTAPPED_LAYER,
    ) -> tuple[Tensor, Tensor | None]:
        """`grids` and `bias` are as `attend` takes them. The weights returned are [rows, heads, keys]."""
        weights = None
        if bias.is_cpu or with_weights:
            scores = (*grids[0].shape[1:-1], grids[-1].shape[-2])
            mixed, weights = attend(grids, bias, self.dropout.draw(scores, bias.device))
        else:
            (queries, keys, values), rate = parts_of(grids), self.dropout.fused_rate(bias.device)
            with sdpa_kernel(FUSED_ATTENTION):
                mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, bias.to(queries.dtype), rate)
        output = tap(self.block, self.output(tap(self.block, join_heads(mixed, batch), self.heads)))

        def by_row() -> Tensor:
            grid = attend(grids, bias)[1] if weights is None else weights
            return join_heads(grid, batch).unflatten(1, (self.heads, -1))

        if self.block == "cross_attention":
            tap.attended(by_row)
        return output, by_row() if with_weights else None


def _projection(width: int, parts: int) -> Linear:
    """Queries, keys or values side by side, each initialized as in fairseq."""
    projection = Linear(width, parts * width)
    for block in projection.weight.detach().split(width):
        nn.init.xavier_uniform_(block, gain=2**-0.5)
    return projection


class Residual(nn.Module):
    """The norm, dropout and residual sum around one block."""

    def __init__(self, settings: TransformerSettings, dropout: float) -> None:
        super().__init__()
        self.norm = build_norm(settings)
        self.norm_first = settings.norm_position == "pre"
        self.dropout = Dropout(dropout)

    def enter(self, rows: Tensor, first: Linear) -> Tensor:
        """The output of the block's `first` layer."""
        return project_normed(rows, self.norm, first) if self.norm_first else first(rows)

    def leave(self, rows: Tensor, output: Tensor) -> Tensor:
        total = self.dropout.add_to(rows, output)
        return total if self.norm_first else self.norm(total)


class EncoderLayer(nn.Module):
    def __init__(self, settings: TransformerSettings, regularization: Regularization) -> None:
        super().__init__()
        self.self_projection = _projection(settings.width, 3)
        self.self_attention = Attention(settings, regularization.attention_dropout)
        self.self_residual = Residual(settings, regularization.dropout)
        self.expand = Linear(settings.width, settings.feedforward)
        self.activation_dropout = Dropout(regularization.activation_dropout)
        self.contract = Linear(settings.feedforward, settings.width)
        self.feedforward_residual = Residual(settings, regularization.dropout)

    def forward(self, rows: Tensor, batch: Packed, bias: Tensor, tap: LayerTap = UNTAPPED_LAYER) -> Tensor:
        return self.feed_forward(self.attend_to_self(rows, batch, bias, batch.count, None, tap), tap)

    def attend_to_self(
        self, rows: Tensor, batch: Packed, bias: Tensor, groups: int, cache: LayerCache | None, tap: LayerTap
    ) -> Tensor:
        grid = self.self_attention.split(self.self_residual.enter(rows, self.self_projection), batch, 3, groups)
        grids = cache.append(grid) if cache else [grid]
        return self.self_residual.leave(rows, self.self_attention(grids, bias, batch, False, tap)[0])

    def feed_forward(self, rows: Tensor, tap: LayerTap) -> Tensor:
        inner = self.activation_dropout.after_relu(self.feedforward_residual.enter(rows, self.expand))
        return self.feedforward_residual.leave(rows, tap("feedforward", self.contract(inner)))


class DecoderLayer(nn.Module):
    def __init__(self, settings: TransformerSettings, regularization: Regularization) -> None:
        super().__init__()
        self.own = EncoderLayer(settings, regularization)  # the same two blocks, with cross-attention between them
        self.query_projection = _projection(settings.width, 1)
        self.source_projection = _projection(settings.width, 2)
        self.cross_attention = Attention(settings, regularization.attention_dropout, "cross_attention")
        self.cross_residual = Residual(settings, regularization.dropout)

    def start(self, memory: Tensor, source: Packed) -> LayerCache:
        return LayerCache([self.cross_attention.split(self.source_projection(memory), source, 2, source.count)])

    def forward(
        self,
        rows: Tensor,
        batch: Packed,
        cache: LayerCache,
        self_bias: Tensor,
        source_bias: Tensor,
        with_weights: bool,
        tap: LayerTap,
    ) -> tuple[Tensor, Tensor | None]:
        sources = len(source_bias)
        rows = self.own.attend_to_self(rows, batch, self_bias, sources, cache, tap)
        queries = self.cross_attention.split(self.cross_residual.enter(rows, self.query_projection), batch, 1, sources)
        output, weights = self.cross_attention([queries, *cache.source], source_bias, batch, with_weights, tap)
        return self.own.feed_forward(self.cross_residual.leave(rows, output), tap), weights
