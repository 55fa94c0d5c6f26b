/* Many steps of Adam on Equation 4.8, for one tiny ConstrainedMlp with ELU, under FGSM in l-infinity.
 *
 * The compiler is given LAYERS, the number of matrices, and SIZES, the widths from input to output.
 * Parameters lie as torch lists them: each layer's bias, then its matrix by rows. A vector holds one
 * unit's value for LANES samples. The tests hold this to `Classifier.loss` and torch's Adam.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 16, WIDEST = 16, ROOM = LAYERS * WIDEST * (WIDEST + 1) };
enum { TRAINING_SQUARINGS = 8, EXACT_SQUARINGS = 24 };
typedef float vector __attribute__((vector_size(4 * LANES)));
typedef int32_t mask __attribute__((vector_size(4 * LANES)));
typedef vector Units[LAYERS + 1][WIDEST];

static const int size[] = {SIZES};
#define INLINE static inline __attribute__((always_inline))
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define EACH_LAYER(j) _Pragma("GCC unroll 16") EACH(j, LAYERS)
#define ZERO ((vector){0})

INLINE int bias_at(int layer) {
    int at = 0;
    EACH_LAYER(j) at += j < layer ? size[j + 1] * (size[j] + 1) : 0;
    return at;
}
INLINE int matrix_at(int layer) { return bias_at(layer) + size[layer + 1]; }

INLINE vector choose(mask which, vector a, vector b) {
    return (vector)((which & (mask)a) | (~which & (mask)b));
}

/* For x <= 0: 2^n times a Taylor series on the remainder. A NaN stays a NaN. */
INLINE vector exponential(vector x) {
    x = choose(x < -60.0f, ZERO - 60.0f, x);
    mask n = __builtin_convertvector(x * 1.44269504f - 0.5f, mask);
    vector whole = __builtin_convertvector(n, vector);
    vector r = x - whole * 0.693359375f + whole * 2.12194440e-4f, series = ZERO + 1.0f;
    _Pragma("GCC unroll 8") for (int k = 7; k > 0; k--) series = 1.0f + series * r * (1.0f / k);
    return series * (vector)((n + 127) << 23);
}

/* The spectral norm, as in ops/spectral.py, and its gradient. */
INLINE float spectral_norm(const float *W, int rows, int columns, int squarings, float *gradient) {
    const int wide = rows < columns, n = wide ? rows : columns, m = wide ? columns : rows;
    const int along = wide ? columns : 1, across = wide ? 1 : columns;
    vector gram[WIDEST], power[WIDEST], squared[WIDEST];
    EACH(a, n) {
        gram[a] = ZERO;
        EACH(b, n) EACH(k, m) gram[a][b] += W[a * along + k * across] * W[b * along + k * across];
        power[a] = gram[a];
    }
    EACH(round, squarings) {
        float trace = 0;
        EACH(a, n) {
            squared[a] = ZERO;
            EACH(b, n) squared[a] += power[a][b] * power[b];
            trace += squared[a][a];
        }
        EACH(a, n) power[a] = squared[a] * (1 / trace);
    }
    float norm = 0;
    EACH(a, n) EACH(b, n) norm += power[a][b] * gram[a][b];
    norm = sqrtf(norm);
    EACH(a, n) EACH(k, m) {
        float sum = 0;
        EACH(b, n) sum += power[a][b] * W[b * along + k * across];
        gradient[a * along + k * across] = sum / norm;
    }
    return norm;
}

/* `used` is `theta` with each matrix at its wanted norm, where that is not 0. */
static void normalise(const float *theta, const float *wanted, int squarings, float *used,
                      float *norms, float *slopes) {
    memcpy(used, theta, sizeof(float) * bias_at(LAYERS));
    EACH_LAYER(j) if (wanted[j] > 0) {
        const int at = matrix_at(j);
        norms[j] = spectral_norm(theta + at, size[j + 1], size[j], squarings, slopes + at);
        EACH(i, size[j + 1] * size[j]) used[at + i] *= wanted[j] / norms[j];
    }
}

static void forward(const float *used, Units h) {
    EACH_LAYER(j) EACH(out, size[j + 1]) {
        vector z = ZERO + used[bias_at(j) + out];
        EACH(in, size[j]) z += used[matrix_at(j) + out * size[j] + in] * h[j][in];
        h[j + 1][out] = j == LAYERS - 1 ? z : choose(z > 0, z, exponential(choose(z > 0, ZERO, z)) - 1);
    }
}

/* From the gradient at the logits, d[LAYERS], to that before each activation and at the input. */
static void backward(const float *used, Units h, Units d) {
    EACH_LAYER(back) {
        const int j = LAYERS - 1 - back;
        EACH(in, size[j]) {
            vector sum = ZERO;
            EACH(out, size[j + 1]) sum += used[matrix_at(j) + out * size[j] + in] * d[j + 1][out];
            d[j][in] = j == 0 ? sum : choose(h[j][in] > 0, sum, sum * (h[j][in] + 1));
        }
    }
}

/* The softmax over all classes but `left_out`, less the label's indicator. */
INLINE void softmax_slope(const vector *logits, mask y, mask left_out, vector *slope, vector *top,
                          vector *total) {
    *top = ZERO - INFINITY, *total = ZERO;
    EACH(k, size[LAYERS]) *top = choose((logits[k] > *top) & (left_out != k), logits[k], *top);
    EACH(k, size[LAYERS]) {
        slope[k] = choose(left_out == k, ZERO, exponential(choose(left_out == k, ZERO, logits[k] - *top)));
        *total += slope[k];
    }
    EACH(k, size[LAYERS]) slope[k] = slope[k] / *total - choose(y == k, ZERO + 1, ZERO);
}

/* Equation 4.1, with the gradient of the log odds. `h` has been through `forward`. */
static void attack(const float *used, Units h, const mask *y, const vector *epsilon) {
    Units d;
    vector top, total;
    softmax_slope(h[LAYERS], *y, *y, d[LAYERS], &top, &total);
    backward(used, h, d);
    EACH(i, size[0]) h[0][i] += choose(d[0][i] > 0, *epsilon, choose(d[0][i] < 0, -*epsilon, ZERO));
    forward(used, h);
}

INLINE int count_wrong(const vector *logits, mask y, int lanes) {
    vector top = logits[0];
    mask best = {0};
    EACH(k, size[LAYERS]) {
        best = ((logits[k] > top) & k) | (~(logits[k] > top) & best);
        top = choose(logits[k] > top, logits[k], top);
    }
    int wrong = 0;
    EACH(lane, lanes) wrong += best[lane] != y[lane];
    return wrong;
}

/* The mean loss and error of one batch, and the loss's gradient in the matrices in use. */
static void batch_gradient(const float *used, float epsilon, const float *x, const int64_t *labels,
                           const uint8_t *attacked, const int64_t *rows, int count, float *terms,
                           float *gradient) {
    vector sums[ROOM];
    EACH(i, bias_at(LAYERS)) sums[i] = ZERO;
    double loss = 0, wrong = 0;
    for (int start = 0; start < count; start += LANES) {
        const int lanes = count - start < LANES ? count - start : LANES;
        Units h, d;
        vector reach = ZERO, weight = ZERO, top, total;
        mask y = {0};
        EACH(i, size[0]) h[0][i] = ZERO;
        EACH(lane, lanes) {
            const int64_t row = rows[start + lane];
            EACH(i, size[0]) h[0][i][lane] = x[row * size[0] + i];
            y[lane] = labels[row], reach[lane] = attacked[row] * epsilon, weight[lane] = 1.0f / count;
        }
        forward(used, h);
        if (epsilon > 0) attack(used, h, &y, &reach);
        softmax_slope(h[LAYERS], y, (mask){0} - 1, d[LAYERS], &top, &total);
        double product = 1;
        EACH(lane, lanes) loss += top[lane] - h[LAYERS][y[lane]][lane], product *= total[lane];
        loss += log(product), wrong += count_wrong(h[LAYERS], y, lanes);
        EACH(k, size[LAYERS]) d[LAYERS][k] *= weight;
        backward(used, h, d);
        EACH_LAYER(j) EACH(out, size[j + 1]) {
            sums[bias_at(j) + out] += d[j + 1][out];
            EACH(in, size[j]) sums[matrix_at(j) + out * size[j] + in] += d[j + 1][out] * h[j][in];
        }
    }
    EACH(i, bias_at(LAYERS)) {
        float four[4] = {0};
        EACH(part, LANES / 4) EACH(k, 4) four[k] += sums[i][4 * part + k];
        gradient[i] = (four[0] + four[2]) + (four[1] + four[3]);
    }
    terms[0] = loss / count, terms[1] = wrong / count;
}

/* `orders` has a row of `samples` indices for each epoch, and the first step takes batch `first` of
 * the first row. `adam` is the rate, the two betas and epsilon. `terms` gets two numbers a step. */
void train(float *theta, float *mean, float *square, const double *adam, int64_t taken,
           const float *wanted, float epsilon, const float *x, const int64_t *labels,
           const uint8_t *attacked, const int64_t *orders, int64_t samples, int64_t batch,
           int64_t first, int64_t steps, float *terms) {
    const int64_t in_epoch = (samples + batch - 1) / batch;
    const float new1 = 1 - adam[1], old2 = adam[2], new2 = 1 - adam[2], floor = adam[3];
    float used[ROOM], slopes[ROOM], gradient[ROOM], norms[LAYERS];
    for (int64_t step = 0; step < steps; step++) {
        const int64_t epoch = (first + step) / in_epoch, start = (first + step) % in_epoch * batch;
        normalise(theta, wanted, TRAINING_SQUARINGS, used, norms, slopes);
        batch_gradient(used, epsilon, x, labels, attacked, orders + epoch * samples + start,
                       samples - start < batch ? samples - start : batch, terms + 2 * step, gradient);
        EACH_LAYER(j) if (wanted[j] > 0) { /* back through W * wanted / norm(W) */
            const int at = matrix_at(j), n = size[j + 1] * size[j];
            float along = 0;
            EACH(i, n) along += gradient[at + i] * theta[at + i];
            const float scale = wanted[j] / norms[j], pull = along / norms[j];
            EACH(i, n) gradient[at + i] = scale * (gradient[at + i] - pull * slopes[at + i]);
        }
        const float rate = adam[0] / (1 - pow(adam[1], taken + step + 1));
        const float unbias = sqrt(1 - pow(adam[2], taken + step + 1));
        EACH(i, bias_at(LAYERS)) {
            mean[i] += new1 * (gradient[i] - mean[i]);
            square[i] = old2 * square[i] + new2 * gradient[i] * gradient[i];
            theta[i] -= rate * mean[i] / (sqrtf(square[i]) / unbias + floor);
        }
    }
}

INLINE void store(const vector *logits, int lanes, int64_t samples, float *into) {
    EACH(k, size[LAYERS]) memcpy(into + k * samples, logits + k, sizeof(float) * lanes);
}

/* How many samples are wrong, as they are and under the attack, with exact norms. Unless it is
 * NULL, `logits` gets both sets of logits, with a row for each class. */
void count_errors(const float *theta, const float *wanted, float epsilon, const float *x,
                  const int64_t *labels, int64_t samples, int64_t *wrong, float *logits) {
    float used[ROOM], slopes[ROOM], norms[LAYERS];
    normalise(theta, wanted, EXACT_SQUARINGS, used, norms, slopes);
    wrong[0] = wrong[1] = 0;
    for (int64_t start = 0; start < samples; start += LANES) {
        const int lanes = samples - start < LANES ? samples - start : LANES;
        const vector reach = ZERO + epsilon;
        Units h;
        mask y = {0};
        EACH(i, size[0]) h[0][i] = ZERO;
        EACH(lane, lanes) {
            EACH(i, size[0]) h[0][i][lane] = x[(start + lane) * size[0] + i];
            y[lane] = labels[start + lane];
        }
        forward(used, h);
        EACH(attacked, 2) {
            if (attacked && epsilon > 0) attack(used, h, &y, &reach);
            wrong[attacked] += count_wrong(h[LAYERS], y, lanes);
            if (logits) store(h[LAYERS], lanes, samples, logits + attacked * size[LAYERS] * samples + start);
        }
    }
}
