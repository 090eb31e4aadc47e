// An operator in C++, with its library and a global constructor. It emits each line's words in order.
#include <algorithm>
#include <cassert>
#include <string>
#include <vector>
#include <wasmill.h>

namespace {

const std::vector<std::string> stop_words{"the"};
const wm_column *line;
const wm_field *word;

[[gnu::noinline]] std::vector<std::string> split_words(std::string_view text) {
    assert(text != "crash");
    std::vector<std::string> words(1);
    for (char letter : text) {
        letter == ' ' ? void(words.emplace_back()) : words.back().push_back(letter);
    }
    return words;
}

wm_status setup(wm_setup *step) {
    line = wm_reads(step, "line", WM_STRING);
    word = wm_gives(step, "word", WM_STRING);
    return WM_OK;
}

wm_status process(wm_context *cx) {
    wm_bytes text = wm_get_string(cx, line);
    auto words = split_words({text.data, text.size});
    std::sort(words.begin(), words.end());
    for (const auto &each : words) {
        if (std::find(stop_words.begin(), stop_words.end(), each) == stop_words.end()) {
            wm_set_string(wm_emit(cx), word, wm_span(each.data(), each.size()));
        }
    }
    return WM_OK;
}

} // namespace

WASMILL_OPERATOR(setup, process);
