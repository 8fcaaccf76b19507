// Words, and the names, paths and values that every kind of document shares.
#include "synth/text/rules.hpp"

namespace reprise {

constexpr std::string_view kWordRules = R"rules(
==noun
access account action activity adapter address admin agent alert algorithm alias amount analysis
anchor angle answer api app archive area argument array article asset assignment attachment
attempt attribute audio audit auth author axis backend background backup badge balance band bank
bar base batch benchmark binary binding bit block board body book border bound boundary box branch
bridge browser bucket budget buffer bug build builder bundle bus button byte cache calendar call
callback camera campaign candidate canvas capacity card cart catalog category cell certificate
chain change channel chapter character chart chat child choice chunk circle city claim client
clock cloud cluster code collection color column command comment commit company compiler component
condition config connection console constant constraint consumer contact container content context
contract control controller cookie copy core cost count counter country course coverage currency
cursor curve customer cycle dashboard data database dataset date day deadline debug definition
delay delivery delta demo density dependency deployment depth description design destination
detail device dialog dictionary diff digest digit dimension direction directory disk display
distance distribution document domain draft driver duration edge editor effect element email
encoding endpoint engine entity entry environment epoch error event example exception execution
experiment expression extension face factor factory failure feature fee feed feedback field figure
file filename filter flag flow folder font form format formula fraction fragment frame framework
frequency game gap gate gateway generation generator geometry goal grade gradient graph grid group
guard guest guide handle handler hash head header health heap height helper hint history hook host
hour icon identity image index info input instance instruction integer integration interface
interval inventory invoice issue item iteration iterator job join journal kernel key keyboard
keyword kind label language layer layout leader leaf lease length letter level library license
limit line link list listener literal loader locale location lock log logger login lookup loop loss
machine macro mail manager manifest map mapping margin marker market mask match material matrix
media member memory menu mesh message meta metadata meter method metric migration minute mirror
mode model module monitor month motion mount mouse name namespace navigation network node noise
note notice notification number object observer offer offset operation operator option order
organization origin output overlay owner package packet padding page pair panel paragraph param
parameter parent parser part partition partner password patch path pattern payload payment peer
percent period permission person phase phone photo picture pin pipe pipeline pixel plan platform
player plot plugin point pointer policy pool port portal position post precision prediction prefix
preview price printer priority probe problem process processor producer product profile program
progress project prompt property protocol provider proxy quality quantity query question queue
quote radius range rank rate rating ratio reader reason receiver record reference region registry
relation release reply report repository request resolution resource response result review
revision reward ring role room root round route router row rule runner runtime sample scale scene
schedule schema scheme scope score screen script search season secret section sector security seed
segment selection selector sender sensor sentence sequence series server service session setting
setup shadow shape sheet shell shift shop signal signature site size skill slice slide slot
snapshot socket solution source space span spec speed square stack stage standard state statement
station status step stock storage store story strategy stream string structure student style
subject subscription suffix suite summary supplier surface symbol syntax system tab table tag
target task tax team template tenant tensor term terminal test text texture theme thread threshold
ticket tile time timeout timer timestamp title token tool topic trace track traffic transaction
transfer transition translation transport tree trial trigger tuple tunnel unit upload url usage
user validation value variable variant vector vendor version vertex video view visitor volume
wallet warning wave weight wheel widget width window word worker workflow workspace wrapper writer
year zone
==verb
accept acquire activate add adjust advance allocate allow analyze append apply approve assign attach
avoid bind block build calculate call cancel capture change check choose clean clear clone close
collect combine commit compare compile complete compose compress compute configure confirm connect
construct consume convert copy count create declare decode define delete deliver deploy derive
describe destroy detect determine disable discover dispatch display download draw drop dump edit
emit enable encode ensure estimate evaluate execute expand expect expose extend extract fetch fill
filter find finish fix flush fold force format forward gather generate get grant handle hide hold
identify ignore implement include increase increment initialize inject insert inspect install
invoke join keep launch limit load locate lock maintain make manage mark match measure merge modify
mount move normalize notify observe obtain open optimize pack parse pause perform pick poll pop
prepare preserve prevent print process produce protect provide publish pull push put read receive
record recover redirect reduce refresh register reject release reload remove rename render repair
repeat replace report require reserve reset resize resolve restart restore resume retain retrieve
retry reuse reverse rotate run save scan schedule search seek select send serialize serve set share
show sign skip sort split start stop store strip submit swap sync take test toggle touch track
transform translate trim update upgrade upload use validate verify visit wait walk watch write
==adj
absolute abstract active actual additional anonymous async atomic automatic available average bad
basic best big blank blocked broken busy cached clean closed common compact compiled complete
complex concrete concurrent connected correct critical current custom daily dead deep default
deleted dense deprecated direct dirty disabled distinct double duplicate dynamic early effective
empty enabled encoded entire exact existing expected explicit extended external extra failed fake
fast final first fixed flat foreign free fresh full future generated generic global hard heavy
hidden high idle implicit inactive incoming independent initial inline inner intermediate internal
invalid large last latest lazy leading left legacy linear linked live loaded local locked logical
long low lower main major manual matching max maximum min minimal minimum minor missing mixed
mobile mock modified monthly multiple named native negative nested new next normal numeric offline
old online optional ordered original outer parallel parsed partial passive pending permanent
persistent physical plain positive preferred previous primary private protected public random raw
ready real recent recursive registered regular related relative remaining remote required reserved
right running safe saved secondary secure selected separate serial shared short signed simple
single slow small soft sorted sparse special specific stable static stored strict strong supported
temporary top total trusted typed unexpected unique unknown unused updated upper valid virtual
visible weak weekly whole wrong
==det
the a each every any this that its our one their no another some
==modal
should must will can may might cannot could would
==prep
before after for from in into on with without of to by under inside during via per against within
across through until over at
=topic
~noun#A~
~noun#B~
~noun#C~
~noun~
~noun~
==short
ctx cfg req res buf idx tmp val key src dst out obj msg ptr db fd id url row col acc cur prev opts
args env tx ts dt xs pos len n k x y p q lhs rhs
=snake
~topic~
~topic~_~noun~
~adj~_~topic~
~topic~_~id|id|count|name|path|key|size|type|list|map~
=camel
~topic~
~topic~~Noun~
~adj~~Topic~
~topic~~Id|Id|Count|Name|Path|Key|Size|Type|List|Map~
=v
~snake#a~
~snake#b~
~snake#c~
~snake#d~
~snake~
~short#a~
~short#b~
~short#c~
=c
~camel#a~
~camel#b~
~camel#c~
~camel#d~
~camel~
~short#a~
~short#b~
~short#c~
=field
~snake#A~
~snake#B~
~snake#C~
~snake~
=member
~camel#A~
~camel#B~
~camel#C~
~camel~
=fn
~verb~_~topic~
~verb~_~topic~
~verb~_~adj~_~topic~
~verb~_~topic~_~noun~
~verb~
=method
~verb~~Topic~
~verb~~Topic~
~verb~~Adj~~Topic~
~verb~~Topic~~Noun~
~verb~
=newtype
~Topic~
~Topic~~Noun~
~Adj~~Topic~
~Topic~~Service|Manager|Config|Client|Store|Handler|Options|Result|Builder|State~
=type
~newtype#A~
~newtype#B~
~newtype#C~
~newtype~
=const
~MAX|MIN|DEFAULT~_~TOPIC~_~NOUN~
~ADJ~_~TOPIC~
~TOPIC~_~NOUN~
=n
~0|1|1|2|3|5|10~
~0|1|8|16|32|64|100|256|1000|1024|4096~
~2..99~
=line
~3..99~
~100..480~
=cmp
~==|==|!=|<|>|>=|<=~
=op
~+|+|-|*|/~
=dir
~src|src|lib|app|internal|packages|services|core~/~noun#D~
~src|lib|pkg~/~noun#D~/~topic~
~src|tests|tools|scripts~
=file
~dir~/~snake~.~ext#A~
=ext
~py|py|ts|tsx|go|rs|java|cpp|js|rb~
=version
~0..9~.~0..24~.~0..12~
=clock
~10..23~:~10..59~:~10..59~
=date
~2024|2025~-~01|02|03|04|05|06|07|08|09|10|11|12~-~10..28~
=thing
~topic~
~adj~ ~topic~
~topic~ ~noun~
=problem
failed to ~verb~ ~thing~
could not ~verb~ the ~thing~
~thing~ not found
~invalid|unknown|missing|unexpected|unsupported~ ~thing~
~thing~ must not be ~empty|null|negative~
~thing~ is ~already|not|no longer~ ~adj~
timed out waiting for ~thing~
=clause
~if|when|unless|once|while|because~ the ~thing~ is ~adj~
~if|when|unless|until~ it is ~adj~
so that ~we|callers|tests|it~ ~modal~ ~verb~ the ~thing~
~before|after~ we ~verb~ the ~thing~
instead of the ~thing~
and ~verb~ ~it|them|the rest~
to ~verb~ the ~thing~
~prep~ the ~thing~
=detail
 ~after|within|every~ ~2..900~~ms|s|ms~
, up to ~n~ ~KB|MB|times|rows|items~
, ~see|like|as in~ ~file~
; see #~100..4999~ and ~fn~
 since ~version~, ~not|unlike~ v~0..9~.x
 if ~short~ ~cmp~ ~n~ and ~short~.~snake~ is set
, e.g. ~short~[~n~] -> ~short~.~snake~
; ~added|changed|reverted~ in ~%7~ on main
=pad.clause
~| first| again| here| too| instead| as well| for now| if needed| at once~
 ~clause~
~detail~
~detail~
~detail~~detail~
~detail~~detail~
 ~clause~~detail~
=pad.printf
", ~v~
: %s", ~v~.~snake~
 %s (%d)", ~v~, ~v~.~snake~
: ~noun~=%s ~noun~=%s", ~v~.~snake~, ~v~.~snake~
=pad.braces
 {}", ~v~
: {}", ~v~.~snake~
 {} ({})", ~v~, ~v~.~snake~
: ~noun~={} ~noun~={}", ~v~.~snake~, ~v~.~snake~
=pad.fields
", ~c~
", ~c~.~camel~
", ~c~, ~c~.~camel~
", ~c~.~camel~, ~c~.~camel~, ~c~.~camel~
=tag
~TODO|TODO|NOTE|Note|FIXME|Important|Workaround|Invariant|Next|Fallback|Fast path|Edge case~
~Topic~
=comment
~Verb~ the ~thing~ ~clause~.
~Verb~ ~det~ ~thing~.
The ~thing~ ~modal~ be ~adj~ here.
=slash.seam
// ~tag~@@pad.clause@@~|.~
=hash.seam
# ~tag~@@pad.clause@@~|.~
=kind
~python|python|typescript|typescript~
~python|typescript|go|rust|java|cpp~
~go|rust|java|cpp~
~shell|shell|failure|log|sql|yaml~
~shell|failure|json|log~
~shell|json|table|log~
~prose|table|failure~
prose
=file.header
$ cat PATH
Here is the current content of `PATH`:
Let me ~read|open|check|look at~ `PATH` ~first|next|again~.
File created successfully at: PATH
=diff.header
diff --git a/PATH b/PATH
|index ~%7~..~%7~ 100644
|--- a/PATH
|+++ b/PATH
|@@ -~line#a~,~20..60~ +~line#a~,~20..60~ @@
)rules";

}  // namespace reprise
