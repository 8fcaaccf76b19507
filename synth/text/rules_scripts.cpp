// Python, TypeScript, SQL and YAML.
#include "synth/text/rules.hpp"

namespace reprise {

constexpr std::string_view kScriptRules = R"rules(
=python.path
~dir~/~snake~.py
=python.seam
~hash.seam~
=python.call
logger.~debug|info|warning~("~topic~@@pad.printf@@)
=python
~py.import*2-5~
|
|~py.top*2-4~
=py.import
import ~os|sys|json|re|time|logging|asyncio|itertools|subprocess|numpy as np~
from ~typing import Any, Optional|pathlib import Path|dataclasses import dataclass~
from ~noun#D~.~snake~ import ~type~, ~fn~
from .~topic~ import ~type~
=py.top
class ~type~(~type~):
|    """~comment~"""
|
|    def __init__(self, ~field#A~: ~py.type~, ~field#B~=None):
|        self.~field#A~ = ~field#A~
|        self.~field#B~ = ~field#B~ or ~py.value~
|
|    ~py.method*2-4~
|
~!~def ~fn~(~snake#a~: ~py.type~, ~snake#b~: ~py.type~ = ~py.value~) -> ~py.type~:
|    """~comment~"""
|    ~py.step*2-5~
|    return ~py.expr~
|
|
@dataclass~|(frozen=True)~
|class ~newtype~:
|    ~py.field*2-5~
|
|
~!~def test_~fn~_~adj~_~noun~(~snake#a~~|, tmp_path|, monkeypatch~):
|    ~py.simple*1-3~
|    ~py.assert*1-3~
|
|
=py.method
~!~~||async ~def ~fn~(self, ~snake#a~: ~py.type~) -> ~py.type~:
|    ~py.step*1-4~
|    return ~py.expr~
|
~!~def _~fn~(self, ~snake#a~, ~snake#b~=~py.value~):
|    ~py.step*2-4~
|
@property
|def ~snake~(self) -> ~py.type~:
|    return self._~field~
|
=py.field
~snake~: ~py.type~~| = None~
=py.assert
assert ~v~.~field~ == ~py.value~
assert len(~v~) ~cmp~ ~n~
with pytest.raises(~py.error~):
|    ~py.call~
=py.step
~py.simple~
~py.simple~
~py.simple~
if ~py.test~:
|    ~py.exit~
if ~py.test~:
|    ~py.step*1-2~
|~else|else|elif not found~:
|    ~py.simple~
for ~snake#c~ in ~v~.~field~:
|    ~py.step*1-3~
for ~i|idx|index~, ~snake#d~ in enumerate(~v~):
|    ~py.step*1-2~
try:
|    ~py.simple*1-2~
|except ~py.error~ as exc:
|    raise ~type~Error("~problem~") from exc
with ~py.call~ as ~snake#d~:
|    ~py.simple*1-2~
=py.simple
~v~ = ~py.expr~
~v~ = ~py.call~
~v~.~field~ = ~py.expr~
~v~.~append|add|extend|update~(~py.expr~)
~v~["~snake~"] = ~py.expr~
~v~ += ~py.expr~
~py.call~
~v~ = ~type~(
|    ~py.keyword*2-4~
|)
=py.keyword
~snake~=~py.expr~,
=py.exit
return ~None|False|[]|True~
raise ~py.error~(f"~problem~: {~v~!r}")
~py.simple~
=py.error
~ValueError|KeyError|TypeError|RuntimeError|OSError|TimeoutError~
=py.test
~v~ is ~|not ~None
not ~v~.~field~
len(~v~) ~cmp~ ~const~
~v~ ~in|not in~ ~v~.~field~
isinstance(~v~, ~type~) and ~v~ ~cmp~ ~n~
=py.call
~fn~(~v~)
~v~.~fn~(~v~, ~snake~=~py.value~)
~v~.~fn~()
~fn~(~v~, ~v~.~field~)
=py.expr
~v~
~py.call~
~v~.~field~
~v~.get("~snake~", ~py.value~)
[~noun#x~.~field~ for ~noun#x~ in ~v~ if ~noun#x~]
~min|max~(~v~, ~v~ ~op~ ~n~)
~len|sorted|list|str|int|sum~(~v~)
f"{~v~}/~noun~/{~v~}"
=py.value
~None|True|False|[]|{}~
~n~
"~snake~"
~const~
=py.type
~str|int|bool|float|bytes|Path|dict[str, Any]|list[str]~
~type~
~list|Optional|Iterable~[~type~]
=typescript.path
~dir~/~camel~.~ts|ts|tsx~
=typescript.seam
~slash.seam~
=typescript.call
~console.log|console.warn|logger.debug|logger.info~("~topic~@@pad.fields@@);
=typescript
~ts.import*2-4~
|
|~ts.top*2-5~
=ts.import
import { ~type~, ~method~ } from "~.|..|@~/~topic~/~camel~";
import type { ~type~ } from "./~types|models|schema~";
import { ~useState, useEffect|useMemo|useCallback, useRef~ } from "react";
=ts.top
export interface ~type~ {
|  ~ts.field*3-6~
|}
|
~!~export ~|async ~function ~method~(~camel#a~: ~ts.type~, ~camel#b~: ~ts.type~) {
|  ~ts.step*2-5~
|  return ~ts.expr~;
|}
|
export class ~type~ extends ~newtype~ {
|  private readonly ~camel#A~ = new Map<string, ~type~>();
|
|  ~ts.method*2-4~
|}
|
~!~export const ~newtype~ = ({ ~camel#a~, on~Verb#a~ }: ~type~Props) => {
|  const [~noun#s~, set~Noun#s~] = useState(~ts.value~);
|  useEffect(() => {
|    ~ts.step*1-2~
|  }, [~camel#a~, ~noun#s~]);
|
|  return (
|    <~Noun#t~ className="~flex items-center|grid gap-4|mt-2 text-sm|w-full rounded~">
|      ~ts.element*1-3~
|    </~Noun#t~>
|  );
|};
|
describe("~type~", () => {
|  ~ts.case*2-3~
|});
|
=ts.element
<~newtype~ ~camel~={~c~} on~Click|Change|Submit~={on~Verb#a~} />
{~c~ && <~newtype~ ~noun~="~adj~" />}
=ts.case
~!~it("should ~verb~ the ~thing~", async () => {
|  const ~camel#a~ = await ~ts.call~;
|  expect(~camel#a~.~member~).~toBe|toEqual|toContain~(~ts.value~);
|});
=ts.field
~||readonly ~~camel~~||?~: ~ts.type~;
=ts.method
~!~~|async |private ~~method~(~camel#a~: ~ts.type~): ~ts.type~ {
|  ~ts.step*1-4~
|  return this.~member~;
|}
|
=ts.step
~ts.simple~
~ts.simple~
~ts.simple~
if (~ts.test~) {
|  throw new Error(`~Problem~: ${~c~}`);
|}
if (~ts.test~) return~| null| false~;
if (~ts.test~) {
|  ~ts.step*1-2~
|} else {
|  ~ts.simple~
|}
for (const ~camel#c~ of ~c~.~member~) {
|  ~ts.step*1-3~
|}
try {
|  ~ts.simple*1-2~
|} catch (error) {
|  console.error("~Problem~", error);
|}
=ts.simple
const ~c~ = ~ts.expr~;
const ~c~ = await ~ts.call~;
const { ~member~, ~camel~ } = ~c~;
~c~.~member~ = ~ts.expr~;
~c~.~push|add|delete~(~c~);
~ts.call~;
const ~c~ = {
|  ~ts.property*2-4~
|};
=ts.property
~camel~: ~ts.expr~,
~camel~: ~ts.value~,
=ts.test
!~c~
~c~.~member~ ~===|!==~ ~ts.value~
~c~.length ~>|<|===~ ~n~ && !~c~
=ts.call
~method~(~c~)
~c~.~method~(~c~, ~ts.value~)
~c~.~method~({ ~c~, ~camel~: ~ts.value~ })
=ts.expr
~ts.call~
~c~?.~member~ ?? ~ts.value~
~c~.~map|filter|find|some~((~noun#x~) => ~noun#x~.~member~)
new ~type~(~c~)
~JSON.stringify|Object.keys|Array.from|Number~(~c~)
`/api/~noun~/${~c~}`
=ts.value
~null|undefined|true|false|[]~
~n~
"~topic~"
=ts.type
~string|number|boolean|string[]|unknown~
~type~
~Promise|Partial|Array~<~type~>
=sql.seam
-- ~tag~@@pad.clause@@
=sql
~sql.statement*2-4~
=sql.statement
CREATE TABLE ~|IF NOT EXISTS ~~snake~ (
|    id BIGSERIAL PRIMARY KEY,
|    ~sql.column*2-6~
|    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
|);
|
~!~SELECT a.~field~, b.~field~, ~COUNT|SUM|MAX|AVG~(b.~snake~) AS ~snake#a~
|FROM ~snake~ a
|~|LEFT |INNER ~JOIN ~snake~ b ON b.~topic~_id = a.id
|WHERE a.~field~ ~IS NOT NULL|= $1|> 0|IN ($1, $2)~
|GROUP BY 1, 2
|ORDER BY ~snake#a~ DESC LIMIT ~10|50|100~;
|
CREATE ~|UNIQUE ~INDEX idx_~snake~ ON ~topic~ (~field~, ~field~);
UPDATE ~snake~ SET ~field~ = ~n~ WHERE ~field~ IS NULL;
=sql.column
~snake~ ~TEXT|INTEGER|BOOLEAN|JSONB|UUID|VARCHAR(255)~~| NOT NULL~,
~noun#r~_id BIGINT REFERENCES ~noun#r~ (id),~!~
=yaml.seam
~hash.seam~
=yaml
name: ~Verb~ ~thing~
|on: [push, pull_request]
|jobs:
|  ~verb~:
|    runs-on: ubuntu-latest
|    steps:
|      - uses: actions/checkout@v4
|      ~yaml.step*2-5~
services:
|  ~yaml.service*2-3~
=yaml.step
- name: ~Verb~ ~thing~
|  run: ~command~
=yaml.service
~topic~-~noun~:
|  image: ~noun#D~/~topic~:~version~
|  ports:
|    - "~3000..9999~:~80|443|8080|5432~"
|  environment:
|    ~yaml.variable*1-4~
=yaml.variable
~const~: ~n~
~const~: ${~const~:-~adj~}
)rules";

}  // namespace reprise
