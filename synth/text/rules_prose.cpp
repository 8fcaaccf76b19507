// What people and agents write to each other.
#include "synth/text/rules.hpp"

namespace reprise {

constexpr std::string_view kProseRules = R"rules(
=prose.seam
~Note|Next step|One more thing|The plan|In short|My suggestion|Requirement|Reminder~@@pad.clause@@.
=prose
~prose.part*2-5~
=prose.part
~prose.request*1-3~
|
~prose.finding*2-4~
|~prose.intent~
|
~prose.finding*1-3~
|~prose.intent~
|
## ~Summary|Changes|What I found|Remaining work|Design notes|Testing~
|
|~prose.bullet*2-6~
|
Here is the plan:
|1. ~Verb~ the ~thing~ in `~file~`
|2. ~Verb~ ~code~ ~clause~
|3. ~Add tests for|Document|Remove|Benchmark~ the ~thing~
|
### ~Topic~ ~noun~
|
|~prose.manual*2-4~
|
|```sh
|~command~
|```
|
=code
`~fn~`
`~type~`
`~method~()`
`~const~`
`~type~.~field~`
=prose.request
~Can|Could~ you ~verb~ the ~thing~ ~clause~?
Please ~verb~ the ~thing~ in `~file~`, and keep the ~thing~ as it is.
I'm seeing "~problem~" ~when|after|every time~ I ~verb~ the ~thing~. Any idea why?
We need a way to ~verb~ ~det~ ~thing~ without touching the ~thing~.
That ~works|looks good|did not help~, but the ~thing~ is still ~adj~.
Why does ~code~ ~verb~ the ~thing~ ~twice|at startup|on every call|so slowly~?
Don't ~verb~ the ~thing~ yet; I want to ~review|test|understand~ it first.
=prose.finding
The ~problem|root cause|issue~ is that ~code~ does not ~verb~ the ~thing~.
It looks like the ~thing~ is ~adj~ by the time ~code~ runs.
~code~ is ~only|also|never~ called from `~file~`.
I found ~two|three|several~ places where we ~verb~ the ~thing~ ~clause~.
This ~fails|passes|hangs|is safe~ because the ~thing~ ~modal~ be ~adj~.
~Good|Right|Interesting|I see~, the ~thing~ already has a ~adj~ ~noun~.
All ~3..200~ tests pass now, including the one for the ~thing~.
The error on line ~line~ comes from ~code~, not from the ~thing~.
That explains why the ~thing~ was ~adj~ in ~CI|production|the last run|the logs~.
On the other hand, a ~thing~ would make it harder to ~verb~ the ~thing~.
=prose.intent
Let me ~check|look at|trace|read~ how ~code~ handles the ~thing~.
I'll ~verb~ the ~thing~ first, then ~run the tests again|update the callers|clean up~.
Now I need to ~verb~ the ~thing~ ~clause~.
The simplest fix is to ~verb~ it in ~code~ and leave the ~thing~ alone.
=prose.bullet
- ~Added|Removed|Updated|Renamed|Fixed|Simplified~ ~code~ ~clause~
- **~Topic~ ~noun~**: now ~adj~ by default
- `~file~`: ~verb~ the ~thing~
- [~ |x~] ~Verb~ the ~thing~
=prose.manual
Use ~code~ to ~verb~ a ~thing~ ~clause~.
By default, each ~thing~ has its own ~noun~ and a ~adj~ ~noun~.
Set ~code~ to `~n~` if you want to ~verb~ the ~thing~ yourself.
A ~thing~ is considered ~adj~ ~clause~.
)rules";

}  // namespace reprise
