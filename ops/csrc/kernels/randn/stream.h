// The constants that define the random stream. ops/README.md gives the definition.
#pragma once

#define PHILOX_ROUNDS 10
#define PHILOX_MULTIPLIER_0 0xd2511f53u
#define PHILOX_MULTIPLIER_1 0xcd9e8d57u
#define PHILOX_KEY_STEP_0 0x9e3779b9u
#define PHILOX_KEY_STEP_1 0xbb67ae85u

#define SQRT_HALF_BITS 0x3f3504f3
#define MINUS_TWO_LN_2 (-1.38629436f)

// Chebyshev interpolants, highest power first, each within 7e-8.
// -2 ln(1 + f) / f, for 1 + f between the square roots of 1/2 and 2:
static const float LOG_TERMS[] = {-1.706662610e-01f, 2.853851638e-01f,  -2.995480257e-01f,
                                  3.315598580e-01f,  -3.991186672e-01f, 5.000270437e-01f,
                                  -6.666838657e-01f, 9.999999276e-01f,  -1.999999948e+00f};
// sin(pi t) / t and cos(pi t), in powers of t squared, for |t| up to 1/2:
static const float SINE_TERMS[] = {7.765591224e-02f, -5.982904113e-01f, 2.550077387e+00f, -5.167710077e+00f,
                                   3.141592640e+00f};
static const float COSINE_TERMS[] = {2.196824236e-01f, -1.331872973e+00f, 4.058410791e+00f, -4.934792802e+00f,
                                     9.999999530e-01f};

#define POLYNOMIAL(terms, x) polynomial(terms, sizeof(terms) / sizeof(float), x)
