"""What a fit on a cluster costs, at the default rank. `bench_cluster.py` measures the rates, and checks the bytes."""

from typing import NamedTuple

SWEEPS = 5
SAMPLE = 65_536  # ratings, on which a large fit measures its progress
BYTES_PER_RATING = 5  # in a store, in one direction
BYTES_PER_USER = 370


class Job(NamedTuple):
    ratings: float
    users: float  # the larger side
    items: float


class Rates(NamedTuple):
    """Processor seconds."""

    worker_per_rating: float
    caller_per_user: float
    caller_per_item: float
    scheduler_per_worker: float  # for all the tasks of a fit


def bytes_in_a_sweep(job, n_workers):
    """The items' factors go out twice, through the scheduler. Their sums come back, and so do the sampled users."""
    return job.items * (2 * 136 * (n_workers + 1) + 720 * n_workers) + 144 * SAMPLE


def bytes_once(job, n_workers):
    """For the start, the SVD of who rated what, the judging of the factors, and the users' way back."""
    return job.items * (1570 * n_workers + 930) + 700 * SAMPLE + BYTES_PER_USER * job.users


def bytes_in_a_fit(job, n_workers, n_sweeps=SWEEPS):
    return n_sweeps * bytes_in_a_sweep(job, n_workers) + bytes_once(job, n_workers)


def projected_seconds(job, n_workers, rates, n_cores=16, thread_efficiency=0.7, link_bytes=25e9 / 8):
    """The parts of a fit's time. None is taken to overlap another, and the caller is given only one core."""
    through_caller = bytes_in_a_fit(job, 1)
    through_a_worker = bytes_in_a_fit(job, n_workers) / n_workers
    return {
        "workers": job.ratings * rates.worker_per_rating / (n_workers * n_cores * thread_efficiency),
        "storage": job.ratings * BYTES_PER_RATING / (n_workers * link_bytes),
        "network": (through_caller + through_a_worker) / link_bytes,
        "caller": job.users * rates.caller_per_user + job.items * rates.caller_per_item,
        "scheduler": n_workers * rates.scheduler_per_worker,
    }
