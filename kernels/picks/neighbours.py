"""The rows of the item graphs: for each item, the items that are most often picked with it, or close to it in time."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.vector import prefetch

MAX_ADDITIONS = 100_000  # a row that needs more takes a sample of its users; more would sharpen only popular rows
MAX_GAP = 16  # picks that lie further apart in a history are no neighbours in time
GAP_DECAY = 0.8  # how much less each further step of a gap counts

_USERS_AHEAD = 4  # far enough for a prefetch to arrive in time

# Positive floats sort as their bits do. Without the low bits, they fall into buckets that are about 1% wide.
_BUCKET_SHIFT = 17
_N_BUCKETS = 1 << (31 - _BUCKET_SHIFT)


class PlainRows(NamedTuple):
    """Sparse rows without values."""

    indptr: Array
    columns: Array


class WeightedUsers(NamedTuple):
    """The users' histories, and how they count."""

    indptr: Array
    columns: Array
    weights: Array
    window: int  # a longer history adds only so many of its items to a row, since its cost is quadratic


class UsersOfItems(NamedTuple):
    """The users of the items whose rows are built. Those of an item lie from its start up to its stop."""

    starts: Array
    stops: Array
    users: Array
    steps: Array  # an item's row takes every so-many-th of its users


class RowChoice(NamedTuple):
    """Which rows to build, and which of their edges to keep."""

    items: Array
    limits: Array  # for each of those items, the most edges
    key_scales: Array  # for every item: an edge's sum times this decides whether the edge stays
    min_users: int  # an edge must rest on so many users


class NewRows(NamedTuple):
    """The rows that a kernel builds. The arrays have room for all the limits."""

    indptr: Array
    columns: Array
    sums: Array  # (edges, 2)


class RowScratch(NamedTuple):
    """The working memory for one row. A kernel leaves the first three arrays at 0, as it found them."""

    sums: Array  # (2, items)
    n_users: Array
    bucket_sizes: Array
    touched: Array
    keys: Array
    key_bits: Array  # the same memory as `keys`

    @classmethod
    def of(cls, n_items: int) -> "RowScratch":
        keys = np.empty(n_items + 1, np.float32)
        return cls(
            sums=np.zeros((2, n_items), np.float32),
            n_users=np.zeros(n_items, np.float32),
            bucket_sizes=np.zeros(_N_BUCKETS, np.int32),
            touched=np.empty(n_items + 1, np.uint32),
            keys=keys,
            key_bits=keys.view(np.uint32),
        )


@kernel
def choose_steps(lengths: Array, by_item: UsersOfItems) -> None:
    """Fill `by_item.steps`. `lengths` has the number of items that each user adds to a row."""
    for row in range(len(by_item.steps)):
        n_additions = 0
        for user in by_item.users[by_item.starts[row] : by_item.stops[row]]:
            n_additions += lengths[user]
        by_item.steps[row] = 1 + n_additions // MAX_ADDITIONS


@kernel
def shared_user_rows(
    by_user: WeightedUsers, by_item: UsersOfItems, choice: RowChoice, scratch: RowScratch, out: NewRows
) -> None:
    """The first sum of an edge is the total weight of the users who have both items."""
    for row in range(len(choice.items)):
        item = choice.items[row]
        users = by_item.users[by_item.starts[row] : by_item.stops[row]]
        step = by_item.steps[row]
        n_touched = _add_histories(by_user, users, step, item, scratch.sums[0], scratch.touched)
        if choice.min_users > 1:
            _count_histories(by_user, users, step, item, scratch.n_users)
        _keep_largest(row, n_touched, choice, scratch, out)


@kernel
def nearby_pick_rows(
    sequences: PlainRows, by_item: PlainRows, places: Array, choice: RowChoice, scratch: RowScratch, out: NewRows
) -> None:
    """The first sum of an edge counts how closely its item follows the row's item, and the second how it precedes it.

    `sequences` has each user's items, the latest first. `places` says where each cell of `by_item` lies there.
    """
    for row in range(len(choice.items)):
        item = choice.items[row]
        start = by_item.indptr[item]
        stop = by_item.indptr[item + 1]
        step = 1 + 2 * MAX_GAP * (stop - start) // MAX_ADDITIONS
        n_touched = 0
        for cell in range(start, stop, step):
            user = by_item.columns[cell]
            place = np.intp(places[cell])
            n_later = place - sequences.indptr[user]
            n_earlier = sequences.indptr[user + 1] - place - 1
            for side in range(2):
                weight = np.float32(step)
                for gap in range(1, 1 + min(MAX_GAP, n_earlier if side else n_later)):
                    other = sequences.columns[np.uintp(place + gap if side else place - gap)]
                    scratch.touched[np.uintp(n_touched)] = other
                    n_touched += scratch.n_users[other] == 0
                    scratch.n_users[other] += 1
                    scratch.sums[side, other] += weight
                    weight *= np.float32(GAP_DECAY)
        _keep_largest(row, n_touched, choice, scratch, out)


@inlined
def _add_histories(by_user: WeightedUsers, users: Array, step: int, item: int, sums: Array, touched: Array) -> int:
    """Add the weight of every `step`-th user to the sums of that user's items. Returns the number of items touched."""
    n_touched = 0
    for place in range(0, len(users), step):
        upcoming = users[min(place + _USERS_AHEAD * step, len(users) - 1)]
        prefetch(by_user.columns, by_user.indptr[upcoming])
        user = users[place]
        if by_user.weights[user] == 0:
            continue
        start, stop = _window(by_user, user, item)
        weight = np.float32(by_user.weights[user] * step)
        for cell in range(np.uintp(start), np.uintp(stop)):
            other = by_user.columns[cell]
            earlier_sum = sums[other]
            touched[np.uintp(n_touched)] = other
            n_touched += earlier_sum == 0
            sums[other] = earlier_sum + weight
    return n_touched


@inlined
def _count_histories(by_user: WeightedUsers, users: Array, step: int, item: int, n_users: Array) -> None:
    """Count the users that `_add_histories` has added for each item."""
    for place in range(0, len(users), step):
        if by_user.weights[users[place]] > 0:
            start, stop = _window(by_user, users[place], item)
            for other in by_user.columns[start:stop]:
                n_users[other] += 1


@inlined
def _window(by_user: WeightedUsers, user: int, item: int) -> tuple[int, int]:
    """Where the user's cells start and stop, or those of a long history that lie nearest to `item`."""
    start = by_user.indptr[user]
    stop = by_user.indptr[user + 1]
    if stop - start > by_user.window:
        low = start
        high = stop
        while high - low > 1:
            middle = (low + high) // 2
            if by_user.columns[middle] <= item:
                low = middle
            else:
                high = middle
        start = min(max(start, low - by_user.window // 2), stop - by_user.window)
        stop = start + by_user.window
    return start, stop


@inlined
def _keep_largest(row: int, n_touched: int, choice: RowChoice, scratch: RowScratch, out: NewRows) -> None:
    """Write the touched items with the largest keys as a row of `out`, and clear the scratch.

    Keys in one bucket count as equal, and then the item that was touched first wins.
    """
    own_item = choice.items[row]
    scratch.sums[0, own_item] = 0
    for place in range(n_touched):
        other = scratch.touched[np.uintp(place)]
        key = (scratch.sums[0, other] + scratch.sums[1, other]) * choice.key_scales[other]
        has_enough_users = choice.min_users <= 1 or scratch.n_users[other] >= choice.min_users
        scratch.keys[np.uintp(place)] = key if has_enough_users else 0
    last_bucket, room_in_last = _last_bucket(n_touched, choice.limits[row], scratch)

    edge = out.indptr[row]
    for place in range(n_touched):
        other = scratch.touched[np.uintp(place)]
        bucket = np.intp(scratch.key_bits[np.uintp(place)] >> _BUCKET_SHIFT)
        is_last = (bucket == last_bucket) & (room_in_last > 0)
        room_in_last -= is_last
        # Every item is written, and the next overwrites it unless it stays. A branch would be unpredictable.
        out.columns[np.uintp(edge)] = other
        out.sums[np.uintp(edge), 0] = scratch.sums[0, other]
        out.sums[np.uintp(edge), 1] = scratch.sums[1, other]
        edge += (bucket > last_bucket) | is_last
        scratch.sums[0, other] = 0
        scratch.sums[1, other] = 0
        scratch.n_users[other] = 0
    out.indptr[row + 1] = edge


@inlined
def _last_bucket(n_keys: int, limit: int, scratch: RowScratch) -> tuple[int, int]:
    """The lowest bucket that holds any of the `limit` largest keys above 0, and how many of them it holds."""
    if n_keys <= limit:
        return 0, 0
    highest = 0
    for place in range(n_keys):
        bucket = int(np.intp(scratch.key_bits[np.uintp(place)] >> _BUCKET_SHIFT))
        scratch.bucket_sizes[np.uintp(bucket)] += 1
        highest = max(highest, bucket)
    n_positive = n_keys - scratch.bucket_sizes[0]
    bucket = highest if n_positive > limit else 0
    room = limit if n_positive > limit else 0
    while bucket > 0 and scratch.bucket_sizes[bucket] < room:
        room -= scratch.bucket_sizes[bucket]
        bucket -= 1
    for place in range(n_keys):
        scratch.bucket_sizes[scratch.key_bits[np.uintp(place)] >> _BUCKET_SHIFT] = 0
    return bucket, room
