// Go, Rust, Java and C++.
#include "synth/text/rules.hpp"

namespace reprise {

constexpr std::string_view kCompiledRules = R"rules(
=go.path
~internal|pkg|cmd~/~noun#D~/~snake~.go
=go.seam
~slash.seam~
=go.call
log.Printf("~topic~@@pad.printf@@)
=go
package ~noun#D~
|
|import (
|	"~context|errors|bytes~"
|	"fmt"
|	"~net/http|sync|time|strings~"
|)
|
|~go.top*3-6~
=go.top
type ~type~ struct {
|	~go.field*2-6~
|}
|
~!~// ~Method#m~ will ~verb~ the ~thing~.
|func (s *~type~) ~Method#m~(ctx context.Context, ~camel#a~ ~go.type~) error {
|	~go.step*2-5~
|	return nil
|}
|
~!~func ~method~(~camel#a~ ~go.type~, ~camel#b~ ~go.type~) (err error) {
|	~go.step*2-4~
|	return ~go.invoke~
|}
|
~!~func Test~Method~(t *testing.T) {
|	got := ~go.invoke~
|	if got.~Member~ != ~n#a~ {
|		t.Errorf("got %v, want ~n#a~", got)
|	}
|}
|
=go.field
~Camel~ ~go.type~ `json:"~snake~~|,omitempty~"`
~camel~ ~go.type~
=go.step
~go.simple~
~go.simple~
~c~, err := ~go.invoke~
|if err != nil {
|	return fmt.Errorf("~problem~: %w", err)
|}
for _, ~camel#c~ := range ~c~.~Member~ {
|	~go.step*1-3~
|}
if len(~c~) ~cmp~ ~n~ {
|	~go.step*1-2~
|}
if ~camel#d~, ok := ~c~[~c~]; ok {
|	~go.simple~
|}
=go.simple
~c~ := ~go.invoke~
~camel#b~ = append(~camel#b~, ~c~)
~c~.~Member~ = ~c~
defer ~c~.~Close|Unlock|Done|Stop~()
~c~ := make(map[string]~go.type~, len(~c~))
~c~ := &~type~{~Member~: ~c~}
=go.invoke
~method~(~c~)
~c~.~Method~(ctx, ~c~)
~topic~.New~type~(~c~, ~n~)
=go.type
~string|int|int64|bool|[]byte|time.Duration|[]string~
~*|[]|*~~type~
=rust.path
crates/~noun#D~/src/~snake~.rs
=rust.seam
~slash.seam~
=rust.call
~debug|trace|warn|info~!("~topic~@@pad.braces@@);
=rust
~rs.use*2-4~
|
|~rs.top*2-5~
=rs.use
use std::~collections::HashMap|sync::Arc|path::PathBuf|time::Duration|io::Read~;
use crate::~topic~::{~type~, ~newtype~};
=rs.top
#[derive(Debug, ~Clone|Default|Clone, PartialEq|Serialize, Deserialize~)]
|pub struct ~type~ {
|    ~rs.field*2-5~
|}
|
impl ~type~ {
|    ~rs.method*2-4~
|}
|
impl ~newtype~ for ~type~ {
|    ~rs.method*1-2~
|}
|
~!~#[test]
|fn ~fn~_~adj~_~noun~() {
|    ~rs.simple*1-3~
|    assert_eq!(~v~.~field~, ~n~);
|}
|
=rs.field
~|pub ~~snake~: ~rs.type~,
=rs.method
~!~/// ~comment~
|pub fn ~fn~(&~|mut ~self, ~snake#a~: ~rs.type~) -> Result<~type~> {
|    ~rs.step*1-4~
|    Ok(~v~)
|}
|
~!~fn ~fn~(&self) -> ~rs.type~ {
|    ~rs.step*1-2~
|    self.~field~.~clone|len|into|is_empty~()
|}
|
=rs.step
~rs.simple~
~rs.simple~
~rs.simple~
if let Some(~snake#c~) = self.~field~.get(&~v~) {
|    ~rs.step*1-2~
|}
for ~snake#d~ in ~v~.~iter|iter_mut|values~() {
|    ~rs.step*1-2~
|}
if ~v~.~is_empty|is_none|is_err~() {
|    return Err(Error::~Adj~~Topic~(~v~));
|}
let ~v~ = match ~v~.~fn~() {
|    Ok(~noun#x~) => ~noun#x~,
|    Err(e) => bail!("~problem~: {e}"),
|};
=rs.simple
let ~||mut ~~v~ = ~v~.~fn~(&~v~)~?|?|.await?|.unwrap()~;
let ~v~ = ~type~::~new|from|with_capacity~(~v~);
~v~.~push|insert|extend~(~v~.~field~.clone());
~v~.~field~ ~=|+=~ ~v~;
let ~v~: Vec<_> = ~v~
|    .iter()
|    .~map|filter|filter_map~(|~noun#x~| ~noun#x~.~fn~())
|    .collect();
=rs.type
~usize|u64|u32|bool|String|&str|Duration|f64~
~Option|Vec|Arc|Box~<~type~>
=java.path
src/main/java/com/example/~noun#D~/~newtype#A~.java
=java.seam
~slash.seam~
=java.call
log.~debug|info|warn~("~Topic~@@pad.braces@@);
=java
package com.example.~noun#D~;
|
|~java.import*2-4~
|
|public class ~newtype#A~ implements ~newtype~ {
|    ~java.field*2-4~
|
|    ~java.method*3-6~
|}
=java.import
import java.util.~List|Map|Optional|Objects|ArrayList|stream.Collectors~;
import com.example.~topic~.~type~;
=java.field
private final ~java.type~ ~member~;
private static final int ~const~ = ~n~;
=java.method
~!~@~Override|Transactional|Nullable~
|public ~java.type~ ~method~(~java.type~ ~camel#a~) {
|    ~java.step*1-4~
|    return ~java.invoke~;
|}
|
~!~/** ~comment~ */
|~private|protected|public~ void ~method~(~java.type~ ~camel#a~) throws IOException {
|    ~java.step*2-4~
|}
|
=java.step
~java.simple~
~java.simple~
~java.simple~
if (~c~ == null) {
|    throw new Illegal~Argument|State~Exception("~Problem~");
|}
for (~type~ ~camel#c~ : ~c~.get~Member~()) {
|    ~java.step*1-2~
|}
try (var ~camel#d~ = ~java.invoke~) {
|    ~java.simple*1-2~
|}
=java.simple
~java.type~ ~c~ = ~java.invoke~;
~c~.set~Member~(~c~);
this.~member~ = new ~type~(~c~);
var ~c~ = ~c~.stream()
|    .~map|filter~(~type~::~method~)
|    .~toList|findFirst|count~();
=java.invoke
~member~.~method~(~c~)
~type~.~of|from|create~(~c~, ~c~)
~c~.get~Member~()
=java.type
~String|int|long|boolean|Instant~
~type~
~List|Optional|Set~<~type~>
=cpp.path
~dir~/~snake~.~cpp|cc~
=cpp.seam
~slash.seam~
=cpp.call
LOG_~DEBUG|INFO|WARN~("~topic~@@pad.printf@@);
=cpp
#include "~noun#D~/~snake~.h"
|
|#include <~algorithm|memory|mutex~>
|#include <~string|vector|utility|unordered_map~>
|
|namespace ~noun#D~ {
|
|~cpp.top*3-6~
|}  // namespace ~noun#D~
=cpp.top
~!~~cpp.type~ ~type~::~fn~(const ~type~& ~snake#a~) ~|const ~{
|    ~cpp.step*2-5~
|    return ~v~;
|}
|
~!~static int ~fn~(struct ~snake~ *~snake#a~, size_t ~snake#b~) {
|    ~cpp.step*2-4~
|    return 0;
|}
|
struct ~newtype~ {
|    ~cpp.field*2-5~
|};
|
~!~TEST(~type~Test, ~Method~) {
|    ~cpp.simple*1-2~
|    EXPECT_~EQ|NE|GT~(~v~.~field~, ~n~);
|}
|
=cpp.field
~cpp.type~ ~snake~~|{}| = 0~;
=cpp.step
~cpp.simple~
~cpp.simple~
~cpp.simple~
if (~v~ == nullptr) return ~-1|{}|-EINVAL~;
if (~v~.size() ~cmp~ k~Adj~~Topic~) {
|    ~cpp.step*1-2~
|}
for (size_t i = 0; i < ~v~.size(); ++i) {
|    ~v~[i] ~=|+=~ ~v~[i] ~op~ ~v~;
|}
for (const auto& ~snake#c~ : ~field~_) {
|    ~cpp.step*1-3~
|}
=cpp.simple
~auto|const auto|auto&~ ~v~ = ~v~~.|->~~fn~(~v~);
~field~_.~push_back|emplace_back|insert~(std::move(~v~));
auto ~v~ = std::make_~unique|shared~<~type~>(~v~);
~v~->~field~ = static_cast<~int|uint32_t|double~>(~v~);
std::lock_guard lock(~topic~_mutex_);
~fn~(&~v~, sizeof(~v~));
=cpp.type
~int|bool|size_t|uint64_t|double|std::string~
std::~vector|optional|unique_ptr~<~type~>
)rules";

}  // namespace reprise
