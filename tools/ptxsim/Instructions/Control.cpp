// Branches, exits and barriers.

#include "Decoder.h"

namespace qfuse::ptxsim {
namespace {

void branch(Decoder &d) {
  d.take("uni");
  const Operand &label = d.takeOperand();
  if (label.kind != Operand::Kind::Label)
    d.refuse("expected a label");
  Instruction &in = d.emit(nullptr);
  in.flow = Flow::Branch;
  in.target = label.value;
}

void leave(Decoder &d) {
  d.take("uni");
  d.emit(nullptr).flow = Flow::Exit;
}

void trap(Decoder &d) {
  d.emit([](Warp &warp, const Instruction &, LaneMask lanes) {
    throw Fault(warp.thread(std::countr_zero(lanes)), "trap");
  });
}

/// Orders shared memory only if the whole warp takes part. The race detector
/// has no way to order a part of one.
void syncWarp(Warp &warp, const Instruction &, LaneMask lanes) {
  if (lanes == warp.live)
    warp.block->shared.syncWarp();
}

void castVotes(Warp &warp, const Instruction &in, LaneMask lanes) {
  BlockState::Votes &votes = warp.block->openVotes;
  votes.threads += std::popcount(lanes);
  votes.ayes += std::popcount(lanes & warp.where(in.sources[0]));
}

enum Reduction { Count, All, Any };

void readVotes(Warp &warp, const Instruction &in, LaneMask lanes) {
  BlockState::Votes votes = warp.block->closedVotes;
  bool holds =
      in.immediates[0] == All ? votes.ayes == votes.threads : votes.ayes > 0;
  Row row;
  row.fill(in.immediates[0] == Count ? votes.ayes : holds ? ~0U : 0);
  warp.set(in.results[0], row, lanes);
}

void emitBlockBarrier(Decoder &d, bool votes) {
  if (d.takeImmediate() != 0)
    d.refuse("only barrier 0 is simulated");
  Instruction &in =
      votes ? d.emit(castVotes, {}, {d.takeSource()}) : d.emit(nullptr);
  in.flow = Flow::Barrier;
  in.members = d.constant(allLanes);
}

void barrier(Decoder &d) {
  d.take("cta");
  d.take("aligned");
  if (d.take("red")) {
    int32_t reduction = d.expectAny({"popc", "and", "or"});
    d.expect(reduction == Count ? "u32" : "pred");
    Slot result = d.takeResult();
    emitBlockBarrier(d, true);
    d.emit(readVotes, {result}).immediates = {reduction};
    return;
  }
  d.expect("sync");
  if (!d.take("warp"))
    return emitBlockBarrier(d, false);
  Slot members = d.takeSource();
  d.emit(syncWarp).members = members;
}

/// Every access takes effect at once here, so a fence has nothing to do.
void fence(Decoder &d) {
  d.takeAny({"sc", "acq_rel"});
  if (d.expectAny({"cta", "gl", "gpu", "sys"}) != 0)
    d.noteBlockSynchronization();
  d.emit(nullptr);
}

/// Launches run one after another here, so only the checks see the wait.
void gridDependency(Decoder &d) {
  if (d.expectAny({"wait", "launch_dependents"}) != 0)
    d.emit(nullptr);
  else
    d.emit([](Warp &warp, const Instruction &, LaneMask lanes) {
      warp.early &= ~lanes;
    });
}

} // namespace

void addControlOpcodes(Opcodes &opcodes) {
  opcodes.insert({
      {"bar", barrier},
      {"barrier", barrier},
      {"bra", branch},
      {"exit", leave},
      {"fence", fence},
      {"griddepcontrol", gridDependency},
      {"membar", fence},
      {"ret", leave},
      {"trap", trap},
  });
}

} // namespace qfuse::ptxsim
