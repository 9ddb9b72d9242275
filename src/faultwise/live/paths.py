"""Which of some paths stands for each signal: of keys in a message, or of nodes on a server."""

from collections import defaultdict
from collections.abc import Sequence

from faultwise.live.models import Watched
from faultwise.logs.names import folded

Path = tuple[str, ...]


def match_paths(model: Watched, paths: Sequence[Path]) -> dict[str, list[int]]:
    """For each signal, the positions of the paths that spell it best. Several are a tie.

    A path spells a signal with all its levels, or else with its last ones.
    """
    found: dict[str, list[int]] = {}
    taken: set[int] = set()
    deepest = max(map(len, paths), default=0)
    for depth in (None, *range(deepest - 1, 0, -1)):
        for between in "./ ":
            spellers, texts = defaultdict(list), dict[str, str]()
            for at, path in enumerate(paths):
                if at not in taken and (depth is None or depth < len(path)):
                    text = between.join(path[-(depth or 0) :])
                    # The spelling of a signal is kept apart from others that differ only in case.
                    text = text if text in model.signals else texts.setdefault(folded(text), text)
                    spellers[text].append(at)
            for signal, text in model.fed_by([*spellers]).items():
                if signal not in found:
                    found[signal] = spellers[text]
                    taken.update(spellers[text])
    return found
