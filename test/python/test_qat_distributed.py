"""Two processes on the gloo backend, over loopback."""

import os
import subprocess
import sys
from pathlib import Path

import torch

import qfuse.torch
from torch_harness import Tangle, images, train

BATCHES = [images(seed) * (1 + seed) for seed in range(4)]


def work(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    model = qfuse.torch.prepare(Tangle(), learn_ranges=True)
    qfuse.torch.calibrate(model, BATCHES[rank::2])
    first = model.scales.detach().clone()
    train(torch.nn.parallel.DistributedDataParallel(model), BATCHES[rank], steps=3)
    torch.save((first, model.scales.detach(), model.plan.encode()), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_ranges_are_those_of_all_the_data(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    workers = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path], env=environment)
        for rank in range(2)
    ]
    try:
        assert [worker.wait(600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()

    alone = qfuse.torch.prepare(Tangle())
    qfuse.torch.calibrate(alone, BATCHES)
    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]
    for first, trained, plan in ranks:
        assert torch.equal(first, alone.scales)
        assert torch.equal(plan, alone.plan.encode())
        assert torch.equal(trained, ranks[0][1])
        assert not torch.equal(trained, first)


if __name__ == "__main__":
    work(int(sys.argv[1]), Path(sys.argv[2]))
