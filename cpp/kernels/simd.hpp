// The vector type of the instruction set being compiled, and the few operations that the
// compilers' vector extensions lack. Everything in this folder has internal linkage: the linker
// must never serve one instruction set's copy of a function to another.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "../types.hpp"

#define GDFAST_INLINE inline __attribute__((always_inline))
#define GDFAST_LAMBDA __attribute__((always_inline))
#define GDFAST_UNROLL _Pragma("GCC unroll 16")

namespace gdfast {
namespace {

#if defined(__AVX512F__)
constexpr int lanes = 8;
#elif defined(__AVX2__)
constexpr int lanes = 4;
#else
constexpr int lanes = 2;
#endif

constexpr int cache_line = 64;

using Vector = double __attribute__((vector_size(8 * lanes)));
using Bits = std::uint64_t __attribute__((vector_size(8 * lanes)));

GDFAST_INLINE Vector broadcast(double value) { return value - Vector{}; }

GDFAST_INLINE Vector load(const double* from) {
    Vector value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

GDFAST_INLINE void store(double* to, Vector value) { __builtin_memcpy(to, &value, sizeof value); }

// `load_first` reads 1 to `lanes` cells, touches no memory past them, and gives zeros there.
#if defined(__AVX512F__)

GDFAST_INLINE __mmask8 first_lanes(Index count) { return static_cast<__mmask8>((1u << count) - 1); }
GDFAST_INLINE Vector widen(__m256 values) { return _mm512_maskz_cvtps_pd(0xFF, values); }
GDFAST_INLINE Vector load(const float* from) { return widen(_mm256_loadu_ps(from)); }
GDFAST_INLINE Vector load_first(const double* from, Index count) {
    return _mm512_maskz_loadu_pd(first_lanes(count), from);
}
GDFAST_INLINE Vector load_first(const float* from, Index count) {
    return widen(_mm256_maskz_loadu_ps(first_lanes(count), from));
}
GDFAST_INLINE Vector sqrt(Vector x) { return _mm512_maskz_sqrt_pd(0xFF, x); }

#elif defined(__AVX2__)

GDFAST_INLINE Vector load(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
GDFAST_INLINE Vector load_first(const double* from, Index count) {
    const __m256i positions = _mm256_setr_epi64x(0, 1, 2, 3);
    return _mm256_maskload_pd(from, _mm256_cmpgt_epi64(_mm256_set1_epi64x(count), positions));
}
GDFAST_INLINE Vector load_first(const float* from, Index count) {
    const __m128i limit = _mm_set1_epi32(static_cast<int>(count));
    return _mm256_cvtps_pd(
        _mm_maskload_ps(from, _mm_cmpgt_epi32(limit, _mm_setr_epi32(0, 1, 2, 3))));
}
GDFAST_INLINE Vector sqrt(Vector x) { return _mm256_sqrt_pd(x); }

#else

GDFAST_INLINE Vector load(const float* from) {
#if defined(__aarch64__)
    return vcvt_f64_f32(vld1_f32(from));
#else
    return Vector{from[0], from[1]};
#endif
}
template <class Cell>
GDFAST_INLINE Vector load_first(const Cell* from, Index count) {
    return count == lanes ? load(from) : Vector{from[0], 0.0};
}
GDFAST_INLINE Vector sqrt(Vector x) { return Vector{__builtin_sqrt(x[0]), __builtin_sqrt(x[1])}; }

#endif

GDFAST_INLINE Vector lane_numbers() {
    constexpr double numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load(numbers);
}

using Pair = double __attribute__((vector_size(16)));

GDFAST_INLINE Pair fold_to_pair(Vector x) {
#if defined(__AVX512F__)
    return (Pair{x[0], x[1]} + Pair{x[4], x[5]}) + (Pair{x[2], x[3]} + Pair{x[6], x[7]});
#elif defined(__AVX2__)
    return Pair{x[0], x[1]} + Pair{x[2], x[3]};
#else
    return x;
#endif
}

GDFAST_INLINE double sum(Vector x) {
    const Pair pair = fold_to_pair(x);
    return pair[0] + pair[1];
}

// Writes the sums of four vectors to four cells: much cheaper than four calls of `sum`.
GDFAST_INLINE void store_sums(double* to, Vector a, Vector b, Vector c, Vector d) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const Vector ab = _mm256_hadd_pd(a, b), cd = _mm256_hadd_pd(c, d);
    store(to, _mm256_permute2f128_pd(ab, cd, 0x21) + _mm256_blend_pd(ab, cd, 0xC));
#else
    const Pair pairs[] = {fold_to_pair(a), fold_to_pair(b), fold_to_pair(c), fold_to_pair(d)};
    GDFAST_UNROLL
    for (int i = 0; i < 4; i += 2) {
        const Pair sums = Pair{pairs[i][0], pairs[i + 1][0]} + Pair{pairs[i][1], pairs[i + 1][1]};
        __builtin_memcpy(to + i, &sums, sizeof sums);
    }
#endif
}

// Takes an integer, since the address may lie past the end of the array.
GDFAST_INLINE void prefetch(std::uintptr_t address) {
    __builtin_prefetch(reinterpret_cast<const void*>(address));
    asm volatile("");  // or GCC finds that a loop of prefetches does nothing, and deletes it
}

GDFAST_INLINE std::uintptr_t address_of(const void* pointer, Index bytes_on = 0) {
    return reinterpret_cast<std::uintptr_t>(pointer) + static_cast<std::uintptr_t>(bytes_on);
}

}  // namespace
}  // namespace gdfast
