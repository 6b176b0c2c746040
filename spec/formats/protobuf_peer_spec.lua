-- Random schemas, readers and values, against Python's protobuf.
--
--   NEAP_PROTOBUF_SEEDS=5000 scripts/dev/test spec/formats/protobuf_peer_spec.lua   # NEAP_PROTOBUF_FIRST_SEED likewise
local command = require "spec.support.command"
local core = require "neap.core"
local neap = require "neap"

local SEEDS = tonumber(os.getenv "NEAP_PROTOBUF_SEEDS") or 80
local FIRST_SEED = tonumber(os.getenv "NEAP_PROTOBUF_FIRST_SEED") or 1
local SOURCES = { "writer.proto", "writer.base64", "writer.binpb" }
local LITERALS = { D = neap.decimal, array = neap.json.array, null = neap.json.null, NAN = 0 / 0 }

-- The path of a difference, or nil. It tells 1 from 1.0, 0.0 from -0.0, and an empty array from an empty table.
local function difference(expected, actual)
  if type(expected) ~= "table" or type(actual) ~= "table" then
    local same = rawequal(expected, actual) and math.type(expected) == math.type(actual)
      and (expected ~= 0 or 1 / expected == 1 / actual)
    if same or (expected ~= expected and actual ~= actual) then return nil end
    return (" should be %s, but is %s"):format(expected, actual)
  end
  if getmetatable(expected) ~= getmetatable(actual) then return " is the wrong kind of table" end
  for key in pairs(actual) do
    if expected[key] == nil then return (".%s should be nil"):format(key) end
  end
  for key, value in pairs(expected) do
    local found = difference(value, actual[key])
    if found then return (".%s%s"):format(key, found) end
  end
end

local function try_seed(seed, peer, answers)
  local case = assert(load(assert(peer:read "l", "the peer has failed"), "=peer", "t", LITERALS))()
  local function check(problem)
    if not problem then return end
    error(("seed %d: %s\n%s\n%s"):format(seed, problem, case.files["writer.proto"], case.files["reader.proto"]))
  end
  local function codec(writer, reader) return core.new_codec("protobuf", case.files, writer, nil, reader, nil) end
  local source = SOURCES[seed % #SOURCES + 1]
  local own, evolved, reader = codec(source, "writer.proto"), codec(source, "reader.proto"), codec "reader.proto"
  check(not own:is_equivalent() and source .. " is not equivalent to its text")
  check(evolved:incompatibility())

  local function decode(record)
    local written, read = own:decode(record.bytes), evolved:decode(record.bytes)
    check(difference(record.written, written) or difference(record.read, read))
    return written, read
  end
  decode(case.merged)
  for _, record in ipairs(case.records) do
    local written, read = decode(record)
    answers:write(neap.hex.encode(own:encode(record.written)), ",", neap.hex.encode(own:encode(written)), ",",
      neap.hex.encode(reader:encode(read)), "\n")
  end
  answers:flush()
  local verdict = peer:read "l" or "the peer has failed"
  check(verdict ~= "ok" and verdict)
end

describe("the Protobuf codec", function()
  after_each(command.clean_up)

  it("agrees with Python's in both directions", function()
    local folder = command.folder()
    assert(os.getenv "NEAP_PYTHON", "run this with scripts/dev/test, which sets NEAP_PYTHON")
    assert(os.execute(("mkfifo '%s/answers'"):format(folder)))
    local start = [["$NEAP_PYTHON" -uB spec/formats/protobuf/peer.py '%s' %d %d <'%s/answers']]
    local peer <close> = assert(io.popen(start:format(folder, FIRST_SEED, SEEDS, folder)))
    local answers <close> = assert(io.open(folder .. "/answers", "w"))
    for seed = FIRST_SEED, FIRST_SEED + SEEDS - 1 do try_seed(seed, peer, answers) end
  end)
end)
