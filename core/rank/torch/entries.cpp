#include "rank/torch/entries.h"

#include <utility>

namespace
{

using word = uintptr_t;

/* Has the layout of c10::intrusive_ptr<Work>. With a destructor, it is also returned as that is. */
class work_pointer
{
    [[maybe_unused]] void *work;

  public:
    ~work_pointer()
    {
    }
};

using method = work_pointer(const void *, word, word, word, word, word);

/* Ends the call also if the method throws. */
class call_guard
{
    bool returned = false;

  public:
    void note_return()
    {
        returned = true;
    }

    ~call_guard()
    {
        entry_end(returned);
    }
};

template <unsigned number>
work_pointer enter(const void *backend, word a, word b, word c, word d, word e)
{
    const word arguments[ENTRY_ARGUMENTS] = {a, b, c, d, e};
    auto *original = reinterpret_cast<method *>(entry_begin(number, backend, arguments));
    call_guard guard;
    work_pointer result = original(backend, a, b, c, d, e);
    guard.note_return();
    return result;
}

template <unsigned... numbers>
method *pick(unsigned number, std::integer_sequence<unsigned, numbers...>)
{
    static method *const entries[] = {enter<numbers>...};
    return entries[number];
}

} // namespace

void *entry_address(unsigned number)
{
    return reinterpret_cast<void *>(
        pick(number, std::make_integer_sequence<unsigned, ENTRY_LIMIT>()));
}

float entry_try_duration(void *method, const void *work)
{
    try {
        return reinterpret_cast<float (*)(const void *)>(method)(work);
    } catch (...) {
        return -1;
    }
}
