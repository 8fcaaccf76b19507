// What mpirun or srun must not start several times.
#pragma once

#include <string_view>

namespace reprise {

// Throws InputError if this is one of several ranks, and its copies of `command` would each make a
// run of their own into one place.
void refuse_uncoordinated_copies(std::string_view command);

}  // namespace reprise
