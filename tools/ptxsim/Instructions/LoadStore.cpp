// `ld` and `st`.
//
// A vector moves as pieces of at most 32 bits, one register row each, so that
// `v2.b64` and `v4.b32` are the same instruction.

#include "Access.h"

#include <cstring>

namespace qfuse::ptxsim {
namespace {

/// The bytes that each lane loads or stores.
template <unsigned Size>
using Packets = std::array<std::array<uint32_t, (Size + 3) / 4>, warpSize>;

template <unsigned Size>
const uint8_t *parameterAt(const Warp &warp, uint64_t offset, unsigned lane) {
  std::span<const uint8_t> parameters = warp.block->parameters;
  if (offset % Size || offset + Size > parameters.size())
    throw Fault(warp.thread(lane),
                offset % Size ? "misaligned" : "out-of-bounds", " read of ",
                Size, " bytes at parameter offset ", offset, " of ",
                parameters.size());
  return &parameters[offset];
}

template <unsigned Size>
void runLoad(Warp &warp, const Instruction &in, LaneMask lanes) {
  BlockState &block = *warp.block;
  Packets<Size> packets{};
  auto receive = [&](unsigned lane, const uint8_t *from) {
    std::memcpy(&packets[lane], from, Size);
  };
  if (in.space == Space::Parameter) {
    Addresses offsets = addressesOf(warp, in, in.space);
    forEachLane(lanes, [&](unsigned lane) {
      receive(lane, parameterAt<Size>(warp, offsets[lane], lane));
    });
  } else {
    route(
        warp, in, lanes, Size,
        [&](unsigned lane, uint64_t address) {
          receive(lane, block.global.read<Size>(address, block.accessor,
                                                warp.thread(lane)));
        },
        [&](unsigned lane, uint32_t address) {
          receive(lane, block.shared.read<Size>(address, warp.thread(lane)));
        });
  }

  unsigned width = in.pieceBytes * 8, spare = 32 - width;
  for (unsigned piece = 0; piece < Size / in.pieceBytes; ++piece) {
    unsigned position = piece * width;
    Row row;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      uint32_t top = packets[lane][position / 32] << (spare - position % 32);
      row[lane] =
          in.signExtends ? static_cast<int32_t>(top) >> spare : top >> spare;
    }
    warp.set(in.results[piece], row, lanes);
  }
}

template <unsigned Size>
void runStore(Warp &warp, const Instruction &in, LaneMask lanes) {
  Packets<Size> packets{};
  unsigned width = in.pieceBytes * 8;
  for (unsigned piece = 0; piece < Size / in.pieceBytes; ++piece) {
    unsigned position = piece * width;
    const Row &row = warp.registers[in.sources[1 + piece]];
    for (unsigned lane = 0; lane < warpSize; ++lane)
      packets[lane][position / 32] |= (row[lane] & ~0U >> (32 - width))
                                      << position % 32;
  }

  BlockState &block = *warp.block;
  route(
      warp, in, lanes, Size,
      [&](unsigned lane, uint64_t address) {
        std::memcpy(block.global.write<Size>(address, block.accessor,
                                             warp.thread(lane)),
                    &packets[lane], Size);
      },
      [&](unsigned lane, uint32_t address) {
        std::memcpy(block.shared.write<Size>(address, warp.thread(lane)),
                    &packets[lane], Size);
      });
}

template <bool IsLoad>
void transfer(Decoder &d) {
  Space space = IsLoad && d.take("param") ? Space::Parameter : takeSpace(d);
  bool isNonCoherent = IsLoad && d.take("nc");
  takeCacheHints(d);
  takeOrdering(d, space);
  unsigned count = d.take("v4") ? 4 : d.take("v2") ? 2 : 1;
  Type type = d.takeType();
  Handler *handler = nullptr;
  if (!withSize<1, 2, 4, 8, 16>(count * type.bits / 8, [&]<unsigned Size>() {
        handler = vectorized<IsLoad ? runLoad<Size> : runStore<Size>>();
      }))
    d.refuse();

  std::span<const Operand> elements;
  if (IsLoad)
    elements = d.takeVector(count);
  auto [base, offset] = d.takeAddress(space);
  if (!IsLoad)
    elements = d.takeVector(count);
  std::vector<Slot> pieces;
  for (const Operand &element : elements) {
    Slot slot =
        IsLoad ? d.result(element, type.bits) : d.source(element, type.bits);
    for (unsigned word = 0; word * 32 < type.bits; ++word)
      pieces.push_back(slot + word);
  }

  Instruction &in = d.emit(handler, {}, {base});
  std::ranges::copy(pieces, IsLoad ? &in.results[0] : &in.sources[1]);
  in.immediates = {offset};
  in.space = space;
  in.pieceBytes = std::min(type.bits / 8, 4U);
  in.isNonCoherent = isNonCoherent;
  in.signExtends = type.isSigned();
  if (IsLoad)
    for (const Operand &element : elements)
      d.extendResult(element, type);
}

} // namespace

void addLoadStoreOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"ld", transfer<true>}, {"st", transfer<false>}});
}

} // namespace qfuse::ptxsim
