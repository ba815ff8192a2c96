from squall.runs.demo import queue_demo
from workers.queue.jobs import list_runs


def test_queue_demo_queues_each_training_once(home):
    assert (queue_demo(home), queue_demo(home)) == (True, False)
    runs = list_runs(home)
    trainings = {(job.spec.training.method, job.spec.training.seed) for job in runs}
    assert trainings == {(method, seed) for method in ("source-only", "dguil", "squall") for seed in range(3)}
    assert len(runs) == 9
    assert all(job.spec.source.simulated and len(job.spec.weather) == 6 for job in runs)
