# Builds llama.cpp's side of the benchmark, for NVIDIA GPUs. docs/candle.md has the commands.
cmake_minimum_required(VERSION 3.24)
project(llama_cpp_bench C CXX)

set(LLAMA_CPP "" CACHE PATH "llama.cpp's source")
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "")
set(GGML_CUDA ON CACHE BOOL "")
# Attention is built only for the cache's default type, which saves most of the time.
set(GGML_CUDA_FA_QUANTS f16-f16 CACHE STRING "")
foreach(option BUILD_SHARED_LIBS GGML_CUDA_NCCL GGML_NATIVE GGML_OPENMP LLAMA_OPENSSL)
    set(${option} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${LLAMA_CPP} llama.cpp EXCLUDE_FROM_ALL)

add_executable(llama-cpp-bench main.cpp)
target_compile_features(llama-cpp-bench PRIVATE cxx_std_17)
target_link_libraries(llama-cpp-bench PRIVATE llama)
