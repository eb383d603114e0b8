"""The figures of every row, and the JSON file that keeps them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .model import Figures


@dataclass
class Result:
    """What one contender did on one row."""

    version: str
    # When, where and for how long. Equal for results of the same run.
    run: dict[str, str]
    rounds: list[Figures] = field(default_factory=list)
    failure: str = ""

    @property
    def median(self) -> Figures:
        """Empty if any round failed."""
        if self.failure:
            return {}
        names = dict.fromkeys(name for one in self.rounds for name in one)
        return {name: statistics.median(
            one[name] for one in self.rounds if name in one) for name in names}


# By row, then by contender.
Results = dict[str, dict[str, Result]]


def rival(row: dict[str, Result]) -> str | None:
    """The fastest contender that finished, pgbraid and direct aside."""
    finished = {label: result.median["tps"] for label, result in row.items()
                if label not in ("pgbraid", "direct")
                and "tps" in result.median}
    return max(finished, key=finished.__getitem__) if finished else None


def read(file: Path) -> Results:
    if not file.exists():
        return {}
    return {name: {label: Result(kept["version"], kept["run"], kept["rounds"],
                                 kept["failure"])
                   for label, kept in row.items()}
            for name, row in json.loads(file.read_text()).items()}


def merge(file: Path, name: str, row: dict[str, Result]) -> None:
    """Replaces these contenders' results for one row, and keeps the rest."""
    results = read(file)
    results.setdefault(name, {}).update(row)
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(file.name + ".new")
    draft.write_text(json.dumps(
        {name: {label: asdict(result) | {"median": result.median}
                for label, result in row.items()}
         for name, row in results.items()}, indent=1) + "\n")
    draft.replace(file)
