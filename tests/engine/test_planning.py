from fastmc.engine.parts import Entry
from fastmc.engine.planning import Job, probes, sized_tasks
from fastmc.engine.tasks import Task


def job(grain, replications, own_code=()):
    return Job({}, {"a": grain}, frozenset(own_code), False, 2, replications)


def spans(tasks):
    return [(task.start, task.stop) for task in tasks]


def test_probes_occupy_every_worker_with_as_little_as_will_do():
    assert spans(probes([(job(50, 1000), [])], 2)) == [(0, 50), (50, 100)]
    assert spans(probes([(job(1, 20), [])], 2)) == [(0, 1), (1, 2)]
    assert spans(probes([(job(1, 1000, ["a"]), [])], 2)) == [(0, 20), (20, 40)]
    assert spans(probes([(job(1, 10, ["a"]), [])], 2)) == [(0, 5), (5, 10)]


def test_the_rest_is_cut_into_whole_blocks_of_about_a_second():
    done = [Entry(Task({}, ("a",), 0, 70), (0.7,), 0.0, False)]
    tasks = sized_tasks([(job(50, 2030), done)], 1)
    assert spans(tasks) == [(70, 150), *((start, min(start + 100, 2030)) for start in range(150, 2030, 100))]


def test_a_large_cluster_gets_longer_tasks():
    done = [Entry(Task({}, ("a",), 0, 100), (1.0,), 0.0, False)]
    sizes = [sized_tasks([(job(50, 500_000), done)], workers)[0].replications for workers in (100, 1000)]
    assert sizes == [100, 500]
