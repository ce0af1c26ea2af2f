"""Two threads that go through the same cases, and stop for each other at each."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from perfgate.host.clock import OutOfTime
from perfgate.host.sharing import Abandoned, Share

T = TypeVar("T")


class Party:
    """One of the two. `changed` is the condition that their shares use."""

    def __init__(self, share: Share, changed: threading.Condition, is_first: bool) -> None:
        self.share, self._changed, self._is_first = share, changed, is_first
        self.other = self
        self._reached: set[Hashable] = set()
        self._waiting_at: Hashable = None
        self._offer: Any = None
        self._outcome: Any = None
        self._has_left = False

    def meet(self, place: Hashable, offer: Any, act: Callable[[Any, Any], T]) -> T | None:
        """Both get what `act` makes of their offers. None if the other does not come to this place."""
        other = self.other
        with self._changed:
            self._reached.add(place)
            has_met, other._waiting_at = other._waiting_at == place, None
            if not has_met:
                self._changed.notify_all()  # if it was waiting elsewhere, their cases differ here
                return None if place in other._reached else self._wait_at(place, offer)
            self.share.is_lent = True
        try:
            other._outcome = outcome = act(*((offer, other._offer) if self._is_first else (other._offer, offer)))
            return outcome
        except BaseException:
            self.share.abandon()  # either worker may still owe a reply
            raise
        finally:
            with self._changed:
                self.share.is_lent = False
                self._changed.notify_all()

    def leave(self) -> None:
        with self._changed:
            self._has_left = True
            self.share.release()

    def may_block_the_other(self) -> bool:
        """After leaving. It waits until the other has left too, or is seen to be waiting for something."""
        with contextlib.suppress(Abandoned, OutOfTime):
            self.share.wait_until(lambda: self.other._has_left or self.other.share.is_idle)
            return not self.other._has_left
        return False

    def _wait_at(self, place: Hashable, offer: Any) -> Any:
        other = self.other
        self._waiting_at, self._offer, self._outcome = place, offer, None
        try:
            self.share.wait_until(lambda: self._waiting_at is None or other._has_left or other.share.is_idle)
        finally:
            self._waiting_at = None
            self._changed.wait_for(lambda: not other.share.is_lent)
        self.share.take("nothing")  # which raises if the meeting has failed
        return self._outcome
