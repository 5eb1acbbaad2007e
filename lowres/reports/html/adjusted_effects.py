"""A report's topics on the regularizers' effects by size and on an interaction, alike for a table and a study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lowres.core.errors import InputError
from lowres.data.corpora.subsets import format_size
from lowres.experiments.effects.estimates import Effect, effects_of, interaction_of, leading_interaction
from lowres.experiments.effects.factors import choose_factors, find_factors, is_regularizer
from lowres.experiments.effects.observations import Group
from lowres.experiments.effects.regression import Estimate
from lowres.reports.charts.adjusted import effects_chart, interaction_chart, with_interval
from lowres.reports.document import Figures, Grid, Topic, TopicName

INTERVALS = "Bars are uncorrected 95% intervals, from the scores' scatter around the fit or between replicates."


@dataclass(frozen=True)
class Evidence:
    title: str
    metric: str
    decimals: int
    groups: Sequence[Group]
    scope: str
    """A sentence on what the intervals hold for."""
    notes: Sequence[str]
    """What the groups leave out."""


def adjusted_topics(evidence: Evidence) -> dict[TopicName, Topic]:
    return {
        "regularizers": replace(_regularizers(evidence), about=partial(_regularizers, evidence)),
        "interaction": replace(_interaction(evidence), about=partial(_interaction, evidence)),
    }


def _regularizers(evidence: Evidence, words: Sequence[str] = ()) -> Topic:
    caption = (
        f"Each point is what one change does to {evidence.metric}, in an additive least-squares fit of all settings "
        f"for one network at one size. It is an average over the company in which the change was tried. {INTERVALS}"
    )
    topic = Topic("Regularizers by corpus size", f"{caption} {evidence.scope}")
    factors = find_factors(evidence.groups)
    shown = choose_factors(factors, words) if words else [factor for factor in factors if factor.is_regularizer]
    effects = [effect for factor in shown for effect in effects_of(evidence.groups, factors, factor)]
    if not words and any(any(map(is_regularizer, each.keys)) and not each.is_regularizer for each in factors):
        topic.notes.append("A regularizer that only changes together with other kinds of settings is left out.")
    if not effects:
        topic.notes.append("No regularizer has scores at two values for one network at one size.")
    untold: dict[str, list[str]] = {}
    for effect in effects:
        if effect.untold:
            whose = f" of {', '.join(map(str, effect.untold))}" if effect.estimates else ""
            untold.setdefault(whose, []).append(f"{effect.factor.name} ({effect.change})")
    topic.notes += [
        f"The scores{whose} are too few or too alike in their settings to tell the effect of {' or '.join(names)}."
        for whose, names in untold.items()
    ]
    topic.notes += evidence.notes
    if effects := [effect for effect in effects if effect.estimates]:
        topic.charts.append(effects_chart(evidence.title, f"change in {evidence.metric}", effects))
        topic.grids.append(_grid(effects, evidence.decimals))
        topic.estimates = [
            _record({"setting": effect.factor.name, "start": effect.start, "end": effect.end}, group, estimate)
            for effect in effects
            for group, estimate in effect.estimates
        ]
    return topic


def _interaction(evidence: Evidence, words: Sequence[str] = ()) -> Topic:
    caption = (
        f"Each point is the change in {evidence.metric} from the first point, adjusted for the other settings by least "
        "squares. Parallel lines mean that the two effects add up. The interaction is the change at the last values of "
        f"both settings, less the sum of the changes that each makes alone. {INTERVALS}"
    )
    topic = Topic("Interaction of two settings", f"{caption} {evidence.scope}")
    if words and len(words) != 2:
        raise InputError("an interaction is of two settings, so give --of twice or not at all")
    groups, factors = evidence.groups, find_factors(evidence.groups)
    chosen = choose_factors(factors, words)
    found = interaction_of(groups, factors, *chosen) if chosen else leading_interaction(groups, factors)
    if found is None or not found.crossings:
        pair = f"{found.first.name} and {found.second.name}" if found else "two settings"
        topic.notes.append(
            f"An interaction needs enough scores of {pair}, each low and high with the other low and high."
        )
        return topic
    drawn = [crossing.group for crossing in found.crossings]
    if untold := [str(group) for group in groups if not any(group is each for each in drawn)]:
        topic.notes.append(f"The scores of {', '.join(untold)} cannot tell this interaction.")
    topic.notes += evidence.notes
    tangled = dict.fromkeys(f"{a.name} with {b.name}" for each in found.crossings for a, b in each.tangled)
    footnote = f"These runs cannot wholly tell this interaction from that of {' or of '.join(tangled)}."
    chart = interaction_chart(evidence.title, f"change in {evidence.metric}", found, evidence.decimals)
    topic.charts.append(replace(chart, footnote=footnote if tangled else ""))
    names = {"first": found.first.name, "second": found.second.name}
    topic.estimates = [_record(names, crossing.group, crossing.excess) for crossing in found.crossings]
    return topic


def _grid(effects: Sequence[Effect], decimals: int) -> Grid:
    sizes = sorted({group.pairs for effect in effects for group, _ in effect.estimates})
    rows: dict[tuple[str, str], dict[int, Figures]] = {}
    for effect in effects:
        for group, estimate in effect.estimates:
            value, _, interval = with_interval(estimate, decimals).partition(" ")
            cells = rows.setdefault((f"{effect.factor.name} ({effect.change})", group.network), {})
            cells[group.pairs] = Figures(value, remarks=interval)
    lines = [[*names, *(cells.get(pairs, Figures("-")) for pairs in sizes)] for names, cells in rows.items()]
    return Grid("", ["change", "network", *map(format_size, sizes)], lines)


def _record(about: dict[str, Any], group: Group, estimate: Estimate) -> dict[str, Any]:
    low, high = estimate.interval or (None, None)
    return about | {"network": group.network, "pairs": group.pairs, "effect": estimate.value, "low": low, "high": high}
