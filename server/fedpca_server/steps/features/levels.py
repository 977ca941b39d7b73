"""The levels of the sites' categorical columns. A study has every level that some site names."""

from collections.abc import Callable

from fedpca_common.arrays import Arrays
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_key, level_name
from fedpca_common.limits import MAX_LEVELS
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps.features import Levels, unpack_levels


def agree_on_levels(plan: Plan, answer_of: Callable[[str], Arrays]) -> Levels:
    """They are in alphabetical order, which tells nothing of who named them."""
    first = unpack_levels(answer_of(plan.sites[0]))
    spellings: dict[str, dict[str, str]] = {feature_key(column): {} for column in first}
    for site in plan.sites:
        own = unpack_levels(answer_of(site))
        if differing := spellings.keys() ^ set(map(feature_key, own)):
            raise InputError(
                f"Only one of {plan.sites[0]} and {site} reads {some_of(sorted(differing))} as "
                "categorical.",
                "Give every site the same --categorical.",
            )
        for column, levels in own.items():
            known = spellings[feature_key(column)]
            for level in levels:
                known[feature_key(level)] = min(level, known.get(feature_key(level), level))
        if sum(map(len, spellings.values())) > MAX_LEVELS:
            raise InputError(
                f"The sites' categorical columns have over {MAX_LEVELS:,} levels together.",
                "Merge some, and spell them alike at every site.",
            )
    return {
        column: [level for _, level in sorted(spellings[feature_key(column)].items())]
        for column in first
    }


def expanded(features: list[str], levels: Levels) -> list[str]:
    """Sites list a categorical column by its name. Its levels come after all other features."""
    columns = set(map(feature_key, levels))
    numbers = (
        [name for name in features if feature_key(name) not in columns] if levels else features
    )
    return numbers + [level_name(column, level) for column in levels for level in levels[column]]
