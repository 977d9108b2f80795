"""The shards of one job, as the calling process sees them.

Calls that give no result are only queued. They go out with the next question, since each round of tasks costs time.
"""

import itertools
import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.runtime.workers import Workers, even_spans, spans
from fastmc.sharding.dask_cluster import DaskCluster, Future, Upload
from fastmc.sharding.parcels import packed
from fastmc.sharding.shard import THREADS_NAME, VALUES_NAME, Shard

Call = Callable[[], Any]  # on a worker, each `Kept` in it has become that shard's value, and `Workers` its threads
VALUES: dict[int, Any] = {}  # in a call, this stands for all the values of a shard

_SMALL_SUM = 1 << 25  # bytes of all its terms; the caller adds up less than this sooner than a round of tasks would
_LEAST_SLICE = 1 << 23  # bytes; a smaller slice of a sum is not worth its tasks
_ROWS_IN_CACHE = 512
_FAN_IN = 8  # so many workers share the adding of their sums; more would need fewer rounds, and many more tasks


class Kept:
    """A value that each shard has its own version of. The shards drop it when this object is gone."""

    def __init__(self, number: int) -> None:
        self.number = number


class ShardGroup:
    """One shard on each worker in `homes`."""

    def __init__(self, cluster: DaskCluster, homes: list[str], threads: Workers) -> None:
        self.threads = threads  # those of this machine
        self._cluster = cluster
        self._homes = homes
        self._shards = cluster.submit(Shard, homes, [(0,)] * len(homes))
        self._exchanged: list[Future] = []  # held, so that a lost shard needs no work from the others
        self._n_steps = 0
        self._numbers = itertools.count()
        self._dropped: deque[int] = deque()
        self._queue: list[list[Array]] = []  # for each call, one parcel for all shards, or one for each

    def __len__(self) -> int:
        return len(self._homes)

    def close(self) -> None:
        """Free the workers' memory."""
        for future in (*self._shards, *self._exchanged):
            future.release()

    def send(self, *calls: Call) -> None:
        """Have the shards make a call. Give one call for all of them, or one for each."""
        self._queue_drops()
        self._queue.append([packed(call, _name_of) for call in calls])

    def keep(self, *calls: Call) -> Kept:
        """Like `send`, but the shards keep the results."""
        kept = self._new_value()
        self.send(*(partial(_keep_result, VALUES, kept.number, call) for call in calls))
        return kept

    def exchange(self, call: Call) -> Kept:
        """Each shard keeps the list of all shards' results of a call that changes nothing. They do not come here."""
        answers = self._answers([call])
        self._exchanged += answers
        kept = self._new_value()
        self._n_steps += 1
        steps = [(shard, self._n_steps, kept.number, answers) for shard in self._shards]
        self._shards = self._cluster.submit(Shard.receive, self._homes, steps)
        return kept

    def ask(self, *calls: Call) -> list[Any]:
        """Each shard's result of a call that changes nothing. Give one call for all shards, or one for each."""
        return self._cluster.results(self._answers(calls))

    def ask_in_turn(self, calls: Sequence[tuple[int, Call]], n_at_once: int) -> Iterator[list[Any]]:
        """The result of each call on the shard with that number. They come a few at a time, to save memory here."""
        self._follow_workers()
        questions = [(shard, self._upload(packed(call, _name_of), [shard])) for shard, call in calls]
        answers = deque(self._take_step(questions))
        while answers:
            yield self._cluster.results([answers.popleft() for _ in range(min(n_at_once, len(answers)))])

    def total(self, call: Call) -> Array:
        """The sum of the small arrays that a call gives on each shard."""
        return _sum(self.ask(call))

    def add_up(self, call: Call, out: Array) -> None:
        """Like `total`, for arrays of any size. The workers add up large ones, so that only their sum comes here."""
        if out.nbytes * len(self) <= _SMALL_SUM:
            terms = self.ask(call)
            self.threads.map(partial(_add_into, out, terms), spans(len(out), _ROWS_IN_CACHE))
            return
        answers = self._answers([call])
        n_slices = min(_FAN_IN, len(self), math.ceil(out.nbytes / _LEAST_SLICE))
        sums = [self._sum_of_slice(answers, number, n_slices) for number in range(n_slices)]
        del answers  # the workers may free them
        places = [out[span] for span in even_spans(len(out), n_slices)]
        self.threads.map(lambda pair: np.copyto(*pair), list(zip(places, self._cluster.results(sums), strict=True)))

    def _new_value(self) -> Kept:
        kept = Kept(next(self._numbers))
        weakref.finalize(kept, self._dropped.append, kept.number)
        return kept

    def _sum_of_slice(self, answers: list[Future], number: int, n_slices: int) -> Future:
        """A tree of tasks. Each slice is added up on other workers, so that all links carry about the same."""
        submit = self._cluster.submit
        homes = self._homes
        terms = answers
        if n_slices > 1:
            terms = submit(_slice, homes, [(answer, number, n_slices) for answer in answers])
        while len(terms) > 1:
            groups = spans(len(terms), _FAN_IN)
            homes = [homes[group][number % len(homes[group])] for group in groups]
            terms = submit(_sum, homes, [(terms[group],) for group in groups])
        return terms[0]

    def _answers(self, calls: Sequence[Call]) -> list[Future]:
        self._follow_workers()
        return self._take_step(list(enumerate(self._upload_for_each([packed(call, _name_of) for call in calls]))))

    def _follow_workers(self) -> None:
        self._homes = balanced(self._homes, list(self._cluster.running_workers()))

    def _take_step(self, questions: list[tuple[int, Upload]]) -> list[Future]:
        """Send the queued calls, and these questions to the shards with these numbers. Returns the answers."""
        if self._queue:
            self._queue_drops()
            self._n_steps += 1
            uploads = [self._upload_for_each(parcels) for parcels in self._queue]
            self._queue = []
            steps = [
                (shard, self._n_steps, [for_each[number] for for_each in uploads])
                for number, shard in enumerate(self._shards)
            ]
            self._shards = self._cluster.submit(Shard.advance, self._homes, steps)
        homes = [self._homes[number] for number, _ in questions]
        return self._cluster.submit(Shard.answer, homes, [(self._shards[number], each) for number, each in questions])

    def _queue_drops(self) -> None:
        numbers = [self._dropped.popleft() for _ in range(len(self._dropped))]
        if numbers:
            self._queue.append([packed(partial(_drop, VALUES, numbers), _name_of)])

    def _upload_for_each(self, parcels: list[Array]) -> list[Upload]:
        if len(parcels) == 1:
            return [self._upload(parcels[0], range(len(self)))] * len(self)
        return [self._upload(parcel, [shard]) for shard, parcel in enumerate(parcels)]

    def _upload(self, parcel: Array, shards: Sequence[int]) -> Upload:
        return self._cluster.upload(parcel, [self._homes[shard] for shard in shards])


def balanced(homes: list[str], running: list[str]) -> list[str]:
    """A worker for each shard. A shard moves only if its worker is gone, or if it has more than its share."""
    most = math.ceil(len(homes) / len(running))
    loads = dict.fromkeys(running, 0)
    moving = []
    for shard, home in enumerate(homes):
        if loads.get(home, most) < most:
            loads[home] += 1
        else:
            moving.append(shard)
    new_homes = list(homes)
    for shard in moving:
        new_homes[shard] = min(running, key=loads.__getitem__)
        loads[new_homes[shard]] += 1
    return new_homes


def _name_of(value: Any) -> str | int | None:
    if isinstance(value, Kept):
        return value.number
    if isinstance(value, Workers):
        return THREADS_NAME
    return VALUES_NAME if value is VALUES else None


def _keep_result(values: dict[int, Any], number: int, call: Call) -> None:
    values[number] = call()


def _drop(values: dict[int, Any], numbers: list[int]) -> None:
    for number in numbers:
        del values[number]


def _slice(array: Array, number: int, n_slices: int) -> Array:
    return array[even_spans(len(array), n_slices)[number]]


def _add_into(out: Array, terms: list[Array], rows: slice) -> None:
    out[rows] = _sum([term[rows] for term in terms])


def _sum(terms: list[Array]) -> Array:
    if len(terms) == 1:
        return terms[0]
    total = terms[0] + terms[1]
    for term in terms[2:]:
        total += term
    return np.asarray(total)
