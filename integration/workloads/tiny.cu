// Work in which the cost of tracing shows most: kernels that do nothing, launched one by one and
// replayed from a graph.
#include "workload.cuh"

constexpr int LAUNCHES = 300'000;
constexpr int NODES = 100;
constexpr int REPLAYS = 8'000;
constexpr int WARM_UP_DIVISOR = 10;

__global__ void tiny(unsigned* counter) { ++*counter; }

int main() {
  unsigned* const counter = device_memory<unsigned>(sizeof(unsigned));
  const cudaStream_t stream = new_stream();
  preload(tiny);
  const auto launch = [&](int count) {
    for (int i = 0; i < count; ++i) tiny<<<1, 1, 0, stream>>>(counter);
  };
  const cudaGraphExec_t graph = capture_graph(stream, [&] { launch(NODES); });
  const auto replay = [&](int count) {
    for (int i = 0; i < count; ++i) CHECK(cudaGraphLaunch(graph, stream));
  };
  const auto time = [&](const char* phase, auto enqueue, int count) {
    event_ns(stream, [&] { enqueue(count / WARM_UP_DIVISOR); });
    Facts().add("phase", phase).add("ns", event_ns(stream, [&] { enqueue(count); })).print();
  };
  time("tiny launches", launch, LAUNCHES);
  time("graph replay", replay, REPLAYS);
}
