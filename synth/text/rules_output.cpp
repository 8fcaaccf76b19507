// What tools print: shell sessions, failures, logs and JSON.
#include "synth/text/rules.hpp"

namespace reprise {

constexpr std::string_view kOutputRules = R"rules(
=command
pytest tests/test_~snake~.py ~-q|-x|-v~
npm run ~build|test|lint|typecheck~
cargo ~test|build|clippy~ -p ~topic~
go test ./~dir~/...
make ~verb~
python -m ~noun#D~.~snake~ --~noun~ ~n~
./scripts/~verb~-~topic~.sh --~adj~
docker compose ~up -d|logs|restart~ ~topic~
=shell.seam
~warning|note|hint|info~@@pad.clause@@
=shell
~shell.exchange*2-5~
=shell.exchange
$ ls -l ~dir~
|total ~8..240~
|~shell.listed*3-8~
$ git status --short
|~shell.changed*2-7~
$ git log --oneline -n ~5|10|20~
|~shell.commit*3-9~
~!~$ ~grep -rn|rg -n~ "~fn#g~" ~src|.|lib~
|~shell.match*3-9~
$ find . -name "*.~ext#A~" -not -path "*/node_modules/*" | head
|~shell.found*3-9~
$ pytest -v tests/test_~snake#T~.py
|collected ~4..90~ items
|
|~shell.passed*3-9~
|
|========== ~4..90~ passed in ~0..19~.~10..99~s ==========
$ cargo test
|   ~shell.compiling*1-4~
|~shell.ok*3-8~
|test result: ok. ~3..80~ passed; 0 failed; ~0..3~ ignored
$ git diff --stat
| ~shell.stat*2-6~
| ~2..9~ files changed, ~line~ insertions(+), ~2..90~ deletions(-)
$ ~command~
|~log.line*2-5~
=shell.listed
~-rw-r--r--  1|-rw-r--r--  1|-rwxr-xr-x  1~ dev dev ~1000..9999~ ~date~ ~snake~.~ext#A~
drwxr-xr-x  ~2..9~ dev dev 4096 ~date~ ~topic~
=shell.changed
~ M| M|A |??| D~ ~file~
=shell.commit
~%7~ ~Verb~ ~thing~ ~clause~
~%7~ ~fix|feat|chore|refactor~(~topic~): ~verb~ ~thing~
=shell.match
~file~:~line~:    ~v~ = ~fn#g~(~v~)
~file~:~line~:    return ~v~.~fn#g~()
=shell.found
./~file~
=shell.passed
tests/test_~snake#T~.py::test_~fn~ ~PASSED|PASSED|PASSED|SKIPPED~
=shell.compiling
Compiling ~topic~-~noun~ v~version~
=shell.ok
test ~topic~::tests::~fn~ ... ok
=shell.stat
~file~ | ~2..60~ ~++--|+|+++++-|---|++++++++~
=failure.seam
~note|help|hint|Caused by|Details~@@pad.clause@@
=failure
$ ~command~
|~failure.report*1-3~
|Exit code ~1|1|2|101~
=failure.report
Traceback (most recent call last):
|  ~failure.python*3-7~
|~py.error~: ~problem~
java.lang.~IllegalState|NullPointer|IllegalArgument~Exception: ~Problem~
|	~failure.java*4-9~
|	... ~4..60~ more
TypeError: Cannot read properties of undefined (reading '~member~')
|    ~failure.node*3-7~
panic: ~problem~
|
|goroutine ~1..99~ [running]:
|~failure.go*2-5~
~!~error[E0~308|382|502|599|277~]: ~mismatched types|use of moved value|cannot borrow as mutable~
|   --> src/~snake~.rs:~100..480~:~5..40~
|    |
|    |     let ~v~ = self.~fn~(~snake#a~);
|    |         ^^^^^^^^ expected `~type~`, found `&~type~`
~failure.compiler*2-6~
FAILED tests/test_~snake~.py::test_~fn~
|>       assert ~v~.~field~ == ~n#a~
|E       AssertionError: assert ~py.value~ == ~n#a~
=failure.python
File "/app/~dir~/~snake~.py", line ~line~, in ~fn~
|  ~v~ = ~py.call~
=failure.java
~!~at com.example.~topic~.~newtype#t~.~method~(~newtype#t~.java:~line~)
=failure.node
at ~type~.~method~ (/app/~dir~/~camel~.ts:~line~:~3..60~)
=failure.go
example.com/~noun#D~/~topic~.(*~type~).~Method~(0xc000~%6~)
|	/app/~dir~/~snake~.go:~line~ +0x~%3~
=failure.compiler
~dir~/~camel~.ts(~line~,~3..60~): error TS2339: Property '~member~' does not exist on '~type~'.
~dir~/~snake~.cpp:~line~:~3..60~: warning: unused variable '~v~' [-Wunused-variable]
~dir~/~snake~.py:~line~: error: "~type~" has no attribute "~field~"
=log.seam
~log.time~ ~INFO|DEBUG|WARN~ ~topic~@@pad.clause@@
=log
$ ~tail -n 50|cat~ logs/~topic~.log
|~log.line*6-18~
=log.time
~date#A~ ~hour#A~:~10..59~
=hour
~10..23~:~10..59~
=log.line
~log.time~ INFO ~topic~: starting to ~verb~ ~thing~ (~snake~=~n~)
~log.time~ ~WARN|ERROR~ ~topic~: ~problem~~|, retrying 2/5|, giving up~
~log.time~ INFO ~GET|GET|POST|PUT|DELETE~ /api/v1/~topic~/~1..999~ ~200|200|201|404|500~ ~2..90~ms
~log.time~ DEBUG ~type~: ~short~=~n~ ~short~=~n~ id=~%6~
=table.seam
~warning|note|info~@@pad.clause@@
=table
$ pytest --cov=~noun#D~ -q
|Name  Stmts  Miss  Cover
|~table.coverage*5-12~
$ go test -bench . -benchmem ./~dir~
|~table.benchmark*4-10~
|PASS
$ kubectl get pods -n ~noun#D~
|NAME  READY  STATUS  RESTARTS  AGE
|~table.pod*4-10~
$ head data/~snake~.csv
|id,~noun~,date,~noun~,~noun~
|~table.row*6-12~
$ python train.py --lr ~1|3|5~e-~3|4|5~
|~table.step*5-12~
=table.coverage
~dir~/~snake~.py  ~2..99~  ~0..9~  ~60..100~%
=table.benchmark
Benchmark~Method~-8	~1..99~000	~10..999~ ns/op	~0|16|48|256|1024~ B/op	~0..9~ allocs/op
=table.pod
~topic~-~%5~  ~1/1  Running|1/1  Running|2/2  Running|0/1  Pending~  ~0|0|0|1|4~  ~2..40~~d|h|m~
=table.row
~1..999~,~adj~,~date~,~topic~,~0..99~.~0..9~
=table.step
step ~1..99~00 | loss ~0..3~.~10..99~ | acc 0.~10..99~ | ~1..9~.~0..9~ it/s
=json.seam
"~description|note|reason|summary~": "~Topic~@@pad.clause@@",
=json
~json.use*1-4~
{
|  "name": "~topic~-~noun~",
|  "version": "~version~",
|  "dependencies": {
|    ~json.dependency*3-7~
|    "typescript": "^5.~0..6~.2"
|  }
|}
{
|  "~topic~": [
|    ~json.object*2-4~
|  ],
|  "total": ~n~
|}
=json.dependency
"~|@types/~~noun~-~noun~": "^~version~",
=json.object
{
|  ~json.member*2-5~
|  "status": "~adj~"
|},
=json.member
"~field~": ~n~,
"~field~": "~thing~",
"~snake~": ~true|false|null~,
"~created|updated~_at": "~date~T~clock~Z",
=json.use
{
|  "type": "tool_use",
|  "id": "call_~%8~",
|  ~json.tool~
|}
{"name": "~read_file|list_files~", "arguments": {"path": "~file~"}}
=json.tool
"name": "~bash|run_command~",
|"input": {
|  "command": "~command~",
|  "timeout": ~30|60|120|600~000
|}
"name": "~edit_file|str_replace~",
|"input": {
|  "file_path": "~file~",
|  "old_string": "~snake#a~ = ~fn~(~v~)",
|  "new_string": "~snake#a~ = ~fn~(~v~)\n    ~fn~(~snake#a~)"
|}
"name": "~grep|search~",
|"input": {
|  "pattern": "~fn~",
|  "path": "~dir~"
|}
)rules";

}  // namespace reprise
