// The kernels of examples/kernels as a careful programmer would first write them: the contiguous index
// innermost, the outer loop parallel where that is legal, and no tiles. Each takes its inputs, its output,
// and then its sizes in the order of its signature.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>

using Size = std::int64_t;
using In = const float* __restrict;
using Out = float* __restrict;

extern "C" {

void batched(In a, In b, Out c, Size batch, Size rows, Size depth, Size columns) {
#pragma omp parallel for collapse(2)
  for (Size n = 0; n < batch; ++n) {
    for (Size i = 0; i < rows; ++i) {
      Out line = c + ((n * rows + i) * columns);
      std::fill_n(line, columns, 0.0F);
      for (Size k = 0; k < depth; ++k) {
        for (Size j = 0; j < columns; ++j)
          line[j] += a[((n * rows + i) * depth) + k] * b[((n * depth + k) * columns) + j];
      }
    }
  }
}

void gemm(In a, In b, Out c, Size rows, Size depth, Size columns) {
  batched(a, b, c, 1, rows, depth, columns);
}

void transposed(In a, In b, Out c, Size depth, Size rows, Size columns) {
#pragma omp parallel for
  for (Size i = 0; i < rows; ++i) {
    for (Size j = 0; j < columns; ++j) {
      float sum = 0;
      for (Size k = 0; k < depth; ++k) sum += b[(j * depth) + k] * a[(k * rows) + i];
      c[(i * columns) + j] = sum;
    }
  }
}

void grouped(In x, In k, Out y, Size batch, Size groups, Size channels, Size height, Size width, Size filters,
             Size rows, Size columns) {
  const Size high = height - rows + 1;
  const Size wide = width - columns + 1;
#pragma omp parallel for collapse(2)
  for (Size image = 0; image < batch * groups; ++image) {
    for (Size f = 0; f < filters; ++f) {
      Out plane = y + ((image * filters + f) * high * wide);
      std::fill_n(plane, high * wide, 0.0F);
      for (Size c = 0; c < channels; ++c) {
        for (Size tap = 0; tap < rows * columns; ++tap) {
          const float weight = k[(((image % groups * filters + f) * channels + c) * rows * columns) + tap];
          In source = x + (((image * channels + c) * height + tap / columns) * width) + (tap % columns);
          for (Size h = 0; h < high; ++h) {
            for (Size w = 0; w < wide; ++w) plane[(h * wide) + w] += source[(h * width) + w] * weight;
          }
        }
      }
    }
  }
}

void conv2d(In x, In k, Out y, Size batch, Size channels, Size height, Size width, Size filters, Size rows,
            Size columns) {
  grouped(x, k, y, batch, 1, channels, height, width, filters, rows, columns);
}

void softmax(In x, Out y, Size rows, Size columns) {
#pragma omp parallel for
  for (Size i = 0; i < rows; ++i) {
    float top = x[i * columns];
    float sum = 0;
    for (Size j = 0; j < columns; ++j) top = std::max(top, x[(i * columns) + j]);
    for (Size j = 0; j < columns; ++j) sum += y[(i * columns) + j] = std::exp(x[(i * columns) + j] - top);
    for (Size j = 0; j < columns; ++j) y[(i * columns) + j] /= sum;
  }
}

void rms_norm(In x, In w, Out y, Size rows, Size columns) {
#pragma omp parallel for
  for (Size i = 0; i < rows; ++i) {
    float sum = 0;
    for (Size j = 0; j < columns; ++j) sum += x[(i * columns) + j] * x[(i * columns) + j];
    const float scale = 1 / std::sqrt((sum / static_cast<float>(columns)) + 1e-6F);
    for (Size j = 0; j < columns; ++j) y[(i * columns) + j] = x[(i * columns) + j] * scale * w[j];
  }
}

void distances(In x, In y, Out d, Size rows, Size depth, Size columns) {
#pragma omp parallel for
  for (Size i = 0; i < rows; ++i) {
    for (Size j = 0; j < columns; ++j) {
      float sum = 0;
      for (Size k = 0; k < depth; ++k)
        sum += (x[(i * depth) + k] - y[(j * depth) + k]) * (x[(i * depth) + k] - y[(j * depth) + k]);
      d[(i * columns) + j] = std::sqrt(sum);
    }
  }
}

// NOLINTBEGIN(modernize-avoid-c-arrays): a vector would spend time on zeros.
void blur(In x, Out y, Size height, Size width) {
  const Size wide = width - 2;
  const auto memory = std::make_unique_for_overwrite<float[]>(height * wide);
  Out across = memory.get();
#pragma omp parallel for
  for (Size i = 0; i < height; ++i) {
    In line = x + (i * width);
    for (Size j = 0; j < wide; ++j) across[(i * wide) + j] = (line[j] + line[j + 1] + line[j + 2]) / 3;
  }
#pragma omp parallel for
  for (Size i = 0; i < height - 2; ++i) {
    In line = across + (i * wide);
    for (Size j = 0; j < wide; ++j) y[(i * wide) + j] = (line[j] + line[wide + j] + line[(2 * wide) + j]) / 3;
  }
}

// The stencils go back and forth between two buffers, and end in the output.
void heat1d(In start, In source, float* u, Size count, Size steps) {
  const auto twin = std::make_unique_for_overwrite<float[]>(count);
  std::copy_n(start, count, u);
  std::copy_n(start, count, twin.get());
  for (Size t = 0; t < steps; ++t) {
    Out to = (steps - t) % 2 == 1 ? u : twin.get();
    In from = (steps - t) % 2 == 1 ? twin.get() : u;
#pragma omp parallel for
    for (Size i = 1; i < count - 1; ++i) to[i] = ((from[i - 1] + from[i] + from[i + 1]) / 3) + source[t];
  }
}

void heat2d(In start, In source, float* u, Size height, Size width, Size steps) {
  const auto twin = std::make_unique_for_overwrite<float[]>(height * width);
  std::copy_n(start, height * width, u);
  std::copy_n(start, height * width, twin.get());
  for (Size t = 0; t < steps; ++t) {
    Out to = (steps - t) % 2 == 1 ? u : twin.get();
    In from = (steps - t) % 2 == 1 ? twin.get() : u;
#pragma omp parallel for
    for (Size i = 1; i < height - 1; ++i) {
      for (Size j = (i * width) + 1; j < ((i + 1) * width) - 1; ++j)
        to[j] =
            ((from[j - width] + from[j - 1] + from[j] + from[j + 1] + from[j + width]) * 0.2F) + source[t];
    }
  }
}
// NOLINTEND(modernize-avoid-c-arrays)

void recurrence(In gate, In x, Out h, Size rows, Size steps) {
#pragma omp parallel for
  for (Size n = 0; n < rows; ++n) {
    float last = h[n * steps] = x[n * steps];
    for (Size t = (n * steps) + 1; t < (n + 1) * steps; ++t) h[t] = last = (gate[t] * last) + x[t];
  }
}

void suffix_sums(In x, In keep, Out h, Size steps, Size count) {
  std::copy_n(x + ((steps - 1) * count), count, h + ((steps - 1) * count));
#pragma omp parallel
  for (Size t = steps - 2; t >= 0; --t) {
    // Each thread keeps its own columns, so none waits.
#pragma omp for schedule(static) nowait
    for (Size n = 0; n < count; ++n)
      h[(t * count) + n] = (keep[n] * h[((t + 1) * count) + n]) + x[(t * count) + n];
  }
}

void edit_distance(const int* __restrict a, const int* __restrict b, int* __restrict d, Size rows,
                   Size columns) {
  for (Size j = 0; j <= columns; ++j) d[j] = static_cast<int>(j);
  for (Size i = 0; i < rows; ++i) {
    const int* above = d + (i * (columns + 1));
    int* line = d + ((i + 1) * (columns + 1));
    int left = line[0] = static_cast<int>(i + 1);
    for (Size j = 0; j < columns; ++j)
      line[j + 1] = left = std::min(std::min(above[j + 1], left) + 1, above[j] + (a[i] == b[j] ? 0 : 1));
  }
}

}  // extern "C"
