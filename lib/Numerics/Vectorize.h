// Compiling a loop for the processor that runs it.

#ifndef QFUSE_LIB_NUMERICS_VECTORIZE_H
#define QFUSE_LIB_NUMERICS_VECTORIZE_H

/// Adds an AVX2 version of a function, which the loader chooses if it can.
#if defined(__x86_64__) && defined(__ELF__)
#define QFUSE_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define QFUSE_VECTORIZED
#endif

/// Before a loop: no iteration reads what another writes.
#ifdef __clang__
#define QFUSE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define QFUSE_INDEPENDENT _Pragma("GCC ivdep")
#endif

#endif // QFUSE_LIB_NUMERICS_VECTORIZE_H
