"""Whether a task is to be done, and whether its draft may take the output's name."""

from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import voxsift
from voxsift.access import make_folder
from voxsift.atomic import Stamp, check_writable, commit, real, stamp
from voxsift.errors import VoxsiftError
from voxsift.jobs.cleaning import Facts
from voxsift.jobs.ledger import COPY, IN_PLACE_LEDGER, Entry, cleanings, ledger_at
from voxsift.jobs.plan import Task, replaces_input
from voxsift.jobs.recipe import Recipe
from voxsift.store.fingerprint import fingerprint

_release = cache(lambda: voxsift.__version__)
_digests = lru_cache(maxsize=1)(Recipe.digests)


class Draft(NamedTuple):
    path: Path
    facts: Facts
    source_fingerprint: str = ""
    fingerprint: str = ""
    """Both are taken only if they are to be recorded."""


class _Stamps(NamedTuple):
    source: Stamp | None
    target: Stamp | None


class Output:
    """Watches one task's files from when it is screened until its draft is committed."""

    def __init__(self, task: Task, recipe: Recipe, overwrite: bool) -> None:
        self.task, self.path, self.in_place = task, real(task.target), replaces_input(task)
        self.ledger = task.ledger or (self.path.with_name(IN_PLACE_LEDGER) if self.in_place else None)
        self._recipe, self._overwrite = recipe, overwrite
        self._stamps = _Stamps(None, None)
        self._done = False

    @cached_property
    def _settings(self) -> list[str]:
        return [COPY] if self.task.copy else _digests(self._recipe)

    def is_done(self) -> bool:
        """Whether the output is there already. Raises if something else is, that must stay."""
        if (stamps := self._look()) != self._stamps:
            if self.task.ledger and not self.in_place and not self.path.is_relative_to(real(self.task.target.parent)):
                raise VoxsiftError(f"left alone, because {self.task.target} is a link that leads out of its folder")
            self._done = bool(stamps.source) and self.path.is_file() and self._screen()
            self._stamps = stamps
        return self._done

    def prepare(self) -> None:
        """Make the output's folder. In a folder job it is no more open than the input's."""
        if self.task.ledger:
            levels = len(self.task.target.parts) - len(self.task.ledger.parts)
            with suppress(FileNotFoundError):  # the input's own failure says more
                make_folder(self.task.target.parent, self.task.source.parent, levels)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def commit(self, draft: Draft) -> bool:
        """Name `draft`, or remove it. Returns False if another run has done the same work meanwhile."""
        before, facts = self._stamps, draft.facts
        try:
            if self.in_place and facts.losses:
                raise VoxsiftError(f"not replaced, because {'; '.join(facts.losses)}")
            if self.in_place and facts.erased and not (self._overwrite or self.task.removed):
                raise VoxsiftError(f"not replaced, because {'; '.join(facts.erased)}; or, to let it go, --overwrite")
            if stamp(self.task.source) != before.source:
                raise VoxsiftError("it changed during the run, so the result was thrown away")
            if self.ledger:
                entry = Entry(draft.source_fingerprint, self._settings[0], draft.fingerprint, _release())
                ledger_at(self.ledger).record(entry, durably=self.in_place)
            commit(draft.path, self.path, before.target)
        except (VoxsiftError, OSError):
            with suppress(VoxsiftError, OSError):
                if self._look() != before and self.is_done():
                    return False
            raise
        finally:
            draft.path.unlink(missing_ok=True)
        return True

    def _look(self) -> _Stamps:
        return _Stamps(stamp(self.task.source), stamp(self.path))

    def _screen(self) -> bool:
        task = self.task
        if self.in_place:
            entries = [] if self._overwrite else cleanings(self.path)
            changed = any(entry.source != entry.output for entry in entries)
            refusal = changed * "it was cleaned already, with other settings; to clean it again, use --overwrite"
        elif task.ledger:
            entries = list(ledger_at(task.ledger).entries(fingerprint(self.path)))
            made_from = entries and task.source.is_file() and fingerprint(task.source)
            entries = [entry for entry in entries if entry.source == made_from]
            refusal = f"{task.target} exists, and was not made from this input with these settings; use --overwrite"
        else:
            entries, refusal = [], f"{task.target} appeared during the run, and was left as it is"
        for entry in entries:
            if entry.settings in self._settings and (entry.release == _release() or not self._overwrite):
                return True
        if refusal and not self._overwrite:
            raise VoxsiftError(refusal)
        check_writable(task.target)
        if self.in_place and self.path.stat().st_nlink > 1:
            raise VoxsiftError("left alone, because it has other names (hard links), which would keep the old sound")
        return False
