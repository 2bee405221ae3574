// Takes the measurements of ../src/models.rs with llama.cpp, and prints them as `candle-bench --join` reads them.
//
// Each argument is a file that `candle-bench --write-gguf` has made. llama.cpp keeps its defaults, which include CUDA
// graphs, flash attention and a cache of f16.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "llama.h"

namespace {

// These are the same as in models.rs.
constexpr int DEPTHS[] = {128, 3584};
constexpr int PROMPT_LENS[] = {512, 4096};
constexpr int LONGEST_PROMPT = 4096;
constexpr int TOKENS_PER_RUN = 64;
constexpr int RUNS = 5;

// A model on the GPU, and the text that it has seen.
class Session {
public:
    explicit Session(const std::string& path) {
        llama_model_params model_params = llama_model_default_params();
        // More than any model has, so that every layer goes to the GPU.
        model_params.n_gpu_layers = 999;
        model_.reset(llama_model_load_from_file(path.c_str(), model_params));
        if (!model_) throw std::runtime_error("cannot load " + path);

        llama_context_params params = llama_context_default_params();
        params.n_ctx = 2 * LONGEST_PROMPT;
        params.n_batch = LONGEST_PROMPT;
        params.n_ubatch = LONGEST_PROMPT / 2;
        context_.reset(llama_init_from_model(model_.get(), params));
        if (!context_) throw std::runtime_error("cannot make a context for " + path);
    }

    void forget_text() { llama_memory_clear(llama_get_memory(context_.get()), false); }

    // Adds tokens to the text, and waits for the logits of the next one. Which tokens they are costs nothing.
    void predict(int count) {
        std::vector<llama_token> tokens(count);
        for (int i = 0; i < count; i++) tokens[i] = 31 * i;
        if (llama_decode(context_.get(), llama_batch_get_one(tokens.data(), count)) != 0) {
            throw std::runtime_error("llama_decode failed");
        }
        llama_get_logits_ith(context_.get(), -1);
    }

private:
    std::unique_ptr<llama_model, void (*)(llama_model*)> model_{nullptr, llama_model_free};
    std::unique_ptr<llama_context, void (*)(llama_context*)> context_{nullptr, llama_free};
};

// Prints the median rate of `work`, which takes `tokens` tokens, after one run to warm up. `prepare` is not timed.
template <class Prepare, class Work> void print_rate(const std::string& name, int tokens, Prepare prepare, Work work) {
    using Clock = std::chrono::steady_clock;
    std::array<double, 1 + RUNS> seconds;
    for (double& run : seconds) {
        prepare();
        const Clock::time_point start = Clock::now();
        work();
        run = std::chrono::duration<double>(Clock::now() - start).count();
    }
    std::sort(seconds.begin() + 1, seconds.end());
    // The last column, which has samples of the result, is empty.
    std::printf("%s\t%.5e\ttokens/s\t\n", name.c_str(), tokens / seconds[1 + RUNS / 2]);
    std::fflush(stdout);
}

void measure(const std::filesystem::path& file) {
    Session session(file.string());
    const std::string prefix = "model/" + file.stem().string();
    for (const int depth : DEPTHS) {
        session.forget_text();
        session.predict(depth);
        const auto decode = [&] {
            for (int token = 0; token < TOKENS_PER_RUN; token++) session.predict(1);
        };
        print_rate(prefix + "/decoding/" + std::to_string(depth), TOKENS_PER_RUN, [] {}, decode);
    }
    for (const int len : PROMPT_LENS) {
        const auto prefill = [&] { session.predict(len); };
        print_rate(prefix + "/prompt/" + std::to_string(len), len, [&] { session.forget_text(); }, prefill);
    }
}

}  // namespace

int main(int argc, char** argv) {
    const auto log_errors = [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
    };
    llama_log_set(log_errors, nullptr);
    llama_backend_init();
    try {
        for (int i = 1; i < argc; i++) measure(argv[i]);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
    return 0;
}
