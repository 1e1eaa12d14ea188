"""The time of launches on an A100, from data sheets and general knowledge. Nothing is fitted.

In each phase of a kernel, the unit with the most work sets the pace. Each wave of blocks also
waits for memory once. How far the phases of different blocks overlap is not known, so the estimate
lies halfway between no overlap and all.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from .kernels import Kernel

MULTIPROCESSORS, SCHEDULERS, GIGAHERTZ, SHARED_BYTES = 108, 4, 1.41, 164 * 1024
# The cycles that one instruction of a warp keeps a scheduler's unit.
MMA_CYCLES, SPECIAL_CYCLES, ARITHMETIC_CYCLES = 8, 8, 2
# In bytes a nanosecond, and the bytes that stay in L2.
L2_RATE, DRAM_RATE, CACHE_BYTES = 4000, 1700, 24e6
# In nanoseconds.
LAUNCH_GAP, L2_LATENCY, DRAM_LATENCY = 1400, 350, 650


@dataclass
class Estimate:
    nanoseconds: float
    # How long each unit is busy.
    busy: dict[str, float]


def count_resident(launch: list[Kernel]) -> int:
    warps = launch[0].warps
    registers = 8 * math.ceil(max(kernel.registers for kernel in launch) / 8)
    shared = max(kernel.shared_bytes for kernel in launch) + 1024
    return min(64 // warps, 2048 // (warps * registers), SHARED_BYTES // shared)


def time_phase(
    kernel: Kernel, phase: Counter[str], l2_rate: float, latency: float
) -> tuple[dict[str, float], float]:
    """How long one block keeps each unit, and how long it takes with nothing beside it."""
    warps = kernel.warps
    # Plain loads of one tensor meet in L1, which copies bypass.
    loaded = min(warps * phase["loaded"], 1.5 * kernel.data / kernel.blocks)
    moved = warps * (phase["copied"] + phase["stored"]) + loaded
    arithmetic = ARITHMETIC_CYCLES * max(phase["alu"], phase["imad"] + phase["float"])
    cycles = {
        "tensor": MMA_CYCLES * phase["mma"],
        "special": SPECIAL_CYCLES * phase["special"],
        "shared": SCHEDULERS * phase["shared"],
        "issue": max(phase["issue"], arithmetic),
    }
    busy = {unit: count * warps / SCHEDULERS / GIGAHERTZ for unit, count in cycles.items()}
    # Each filling of shared memory after the first waits for memory once.
    refills = warps * phase["copied"] / max(kernel.shared_bytes, 1) - 1
    return busy | {"l2": moved / l2_rate}, max(phase["stall"] / GIGAHERTZ, refills * latency)


def estimate_launch(launch: list[Kernel], weights_stay: bool) -> Estimate:
    blocks = sum(kernel.blocks for kernel in launch)
    turns = math.ceil(blocks / MULTIPROCESSORS)
    waves = math.ceil(turns / count_resident(launch))
    latency = L2_LATENCY if weights_stay else DRAM_LATENCY
    l2_rate = min(64 * GIGAHERTZ, L2_RATE * turns / blocks)

    busy: dict[str, float] = defaultdict(float)
    lockstep = longest = exposed = 0.0
    for kernel in launch:
        share = kernel.blocks / blocks
        phases = [time_phase(kernel, phase, l2_rate, latency) for phase in kernel.phases]
        # Split sums pass through L2, and an epilogue may wait for its extra inputs.
        trips = 4 * ("/" in kernel.tile) + 0.5 * bool(kernel.tile and kernel.phases[2]["loaded"])
        waits = latency + trips * L2_LATENCY
        for units, alone in phases:
            for unit, time in units.items():
                busy[unit] += share * turns * time
            lockstep += share * max(turns * max(units.values()), waves * alone)
        lockstep += share * waves * waits
        longest = max(longest, waits + sum(max(alone, *units.values()) for units, alone in phases))
        exposed += share * (waits + phases[0][1] + bool(kernel.tile) * phases[2][1])

    data = sum(kernel.data for kernel in launch)
    missed = data * min(1, max(0, data / CACHE_BYTES - 1))
    dram = (missed + (not weights_stay) * sum(kernel.weights for kernel in launch)) / DRAM_RATE
    overlapped = max(max(busy.values()) + exposed, longest, dram + latency)
    return Estimate(
        LAUNCH_GAP + (max(lockstep, overlapped) + overlapped) / 2, busy | {"dram": dram}
    )


def estimate(launches: list[list[Kernel]], copies: int = 1) -> list[Estimate]:
    """`copies` is how many such models, each with its own weights, run one after another."""
    kernels = [kernel for launch in launches for kernel in launch]
    held = copies * sum(kernel.weights for kernel in kernels) + max(k.data for k in kernels)
    return [estimate_launch(launch, held < CACHE_BYTES) for launch in launches]
