"""Which rows a caller's KEY=VALUE reaches. It joins the sweep's `[set]`, so a row's own setting wins over it."""

from lowres.core.errors import InputError
from lowres.core.settings.recipe import full_keys
from lowres.experiments.tables.plan import TablePlan


def check_given_settings(plan: TablePlan) -> None:
    """Refuse one that changes none of the chosen rows."""
    chosen = " chosen" * (len(plan.selection.rows) < len(plan.ablation.rows))
    for key in plan.ablation.sweep.settings:
        if not any(map(any, _holds_by_row(plan, key).values())):
            raise InputError(
                f"{key} would be ignored: every{chosen} row sets it; change the rows in a copy of the sweep"
            )


def rows_with_their_own(plan: TablePlan) -> dict[str, list[int]]:
    """By given key, the chosen rows for which the table's title is wrong."""
    return {
        key: rows
        for key in plan.ablation.sweep.settings
        if (rows := [number for number, holds in _holds_by_row(plan, key).items() if not all(holds)])
    }


def _holds_by_row(plan: TablePlan, key: str) -> dict[int, list[bool]]:
    """For each of a row's recipes, and each setting that `key` stands for."""
    value = plan.ablation.sweep.settings[key]
    return {
        row.number: [
            recipe.flat().get(part) == value
            for size in plan.selection.sizes
            for recipe in row.recipes[size]
            for part in full_keys(key)
        ]
        for row in plan.ablation.rows
        if row.number in plan.selection.rows
    }
