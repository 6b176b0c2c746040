local command = require "spec.support.command"
local fixture = require "spec.files.fixture"

local expect, lines, read = fixture.expect, fixture.lines, fixture.read

after_each(command.clean_up)

-- Checks that these lines, each given without its `{"stream":"out",`, pass through a job as they are.
local function round_trip(serdes, members)
  local text = lines(members):gsub("[^\n]+", '{"stream":"out",%0}')
  local folder = fixture.job(fixture.FORWARD, { serdes = serdes })
  assert.are.equal(text, expect(read(folder, text, "--input-format records"), 0))
end

local HEX = [[
  local function hex(bytes)
    return bytes and bytes:gsub(".", function(c) return ("%02x"):format(c:byte()) end) or "nil"
  end
  io.stderr:write("<", hex(envelope.raw_key), " ", hex(envelope.raw_value), ">")]]

describe("the values format", function()
  it("gives each line as a value, with no key, its position as offset and the time of reading", function()
    local folder = fixture.job [[
      collector:send("out", nil, { envelope.key == nil, envelope.offset, envelope.raw_value, envelope.timestamp })]]
    local before_ms = os.time() * 1000 - 1000
    local records = command.records(expect(read(folder, '{"a": 1}\n\n  "b" \n'), 0))
    assert.are.same({ true, 0, '{"a": 1}' }, { table.unpack(records[1].value, 1, 3) })
    assert.are.same({ true, 1, '  "b" ' }, { table.unpack(records[2].value, 1, 3) })
    assert.is_true(records[1].value[4] >= before_ms and records[1].value[4] <= os.time() * 1000 + 2000)
  end)

  it("writes no made-up timestamp, so two runs give the same output", function()
    assert.are.equal('{"stream":"out","value":1}\n', expect(read(fixture.job(fixture.ECHO), "1\n"), 0))
  end)

  it("writes each value's bytes on a line, and a tombstone as an empty one", function()
    local text = lines { '{"key":"k","value_base64":"WzEsCjJd"}', '{"key":"k"}', '{"value":"é"}' }
    local result = read(fixture.job(fixture.FORWARD), text, "--input-format records --output-format values")
    assert.are.equal('[1, 2]\n\n"é"\n', expect(result, 0))
  end)

  it("reads digits as a number where the serde is integer", function()
    local folder = fixture.job(fixture.ECHO, { serdes = 'value = "integer"' })
    assert.are.equal('{"stream":"out","value":12345678}\n', expect(read(folder, "12345678\n"), 0))
  end)
end)

describe("the records format", function()
  it("keeps nil, empty and null apart, in keys and in values", function()
    round_trip('key = "json"', {
      '"key":1', '"key":null,"value":null', '"key":"","value":""', '"key_base64":"","value_base64":""', '"value":1',
    })
    round_trip('value = "string"', { '"key":""', '"key":"","value":""', '"value":""' })
  end)

  it("gives a script the bytes that each serde would have written", function()
    local text = lines { '{"key":"a\\u0000","value":""}', '{"key":null,"value":null}', '{"key":7}' }
    expect(read(fixture.job(HEX), text, "--input-format records"), 0, "<6100 2222><nil 6e756c6c><37 nil>")
    local integers = fixture.job(HEX, { serdes = 'key = "integer", value = "integer"' })
    expect(read(integers, '{"key":-2,"value":258}', "--input-format records"), 0, "<fffffffffffffffe 0000000000000102>")
  end)

  it("keeps a JSON value's own text", function()
    round_trip("", { '"value":{"z": 1.0, "a":[18446744073709551615,1e999,"\\u0000"]}' })
  end)

  it("uses base64 for bytes that their serde has no JSON for", function()
    round_trip("", {
      '"key_base64":"/w==","value_base64":"eyJuIjogMDA0fQ=="', '"key_base64":"gIE=","value_base64":"/v79"',
    })
    round_trip('key = "integer", value = "msgpack"', {
      '"key":-9223372036854775808,"value_base64":"kQE="', '"key_base64":"AQ=="',
    })
  end)

  it("reads base64 without its padding", function()
    local text = lines { '{"key_base64":"/w","value_base64":"gIE"}' }
    expect(read(fixture.job(HEX), text, "--input-format records"), 0, "<ff 8081>")
  end)

  it("keeps timestamps, and headers in order: repeated, nil, empty and binary", function()
    round_trip("", {
      '"value":1,"timestamp":0,"headers":[{"name":"tag","value":"1"},{"name":"tag","value":"2"},{"name":"nil"},'
        .. '{"name":"","value":""},{"name_base64":"/w==","value_base64":"AP8="}]',
    })
  end)

  it("writes a script's text as text, whatever it holds", function()
    local folder = fixture.job([[collector:send("out", '"}\n{"\\', "\1\r\n")]], { serdes = 'value = "string"' })
    local records = command.records(expect(read(folder, "x"), 0))
    assert.are.same({ { stream = "out", key = '"}\n{"\\', value = "\1\r\n" } }, records)
  end)

  it("names the topic that a send chose", function()
    local folder = fixture.job 'collector:send("out", nil, 1, { topic = "other" })'
    assert.are.equal('{"stream":"out","topic":"other","value":1}\n', expect(read(folder, "1"), 0))
  end)

  it("hands a module's serde the text of a value", function()
    local folder = fixture.job('io.stderr:write("<", envelope.value, ">")', {
      serdes = 'value = "upper"',
      files = { ["upper.lua"] = "return { encode = string.lower, decode = function(b) return b:upper() end }" },
    })
    expect(read(folder, '{"value":"a,b"}\n{"value":{"c":1}}', "--input-format records"), 0, '<A,B><{"C":1}>')
  end)

  for name, case in pairs {
    ["a misspelt field"] = { '{"vaule":1}', "vaule" },
    ["a bare value"] = { "5", "expected a JSON object" },
    ["a line of kcat's"] = { '{"topic":"t","payload":"1"}', "--input-format kcat" },
    ["a value given twice"] = { '{"value":1,"value_base64":"MQ=="}', "value twice" },
    ["bad base64"] = { '{"value_base64":"a b"}', "base64" },
    ["base64 with padding inside"] = { '{"value_base64":"MQ==MQ=="}', "base64" },
    ["base64 in white space"] = { '{"value_base64":" MTIz"}', "base64" },
    ["base64 with a digit left over"] = { '{"value_base64":"MTIzN"}', "base64" },
    ["a date as timestamp"] = { '{"timestamp":"2024-01-01"}', "milliseconds" },
    ["a header with no name"] = { '{"headers":[{"value":"1"}]}', '"name"' },
    ["two records on a line"] = { '{"value":1} {"value":2}', "one to a line" },
    ["a torn line"] = { '{"value":[1,', "invalid JSON at byte 13" },
    ["Latin-1"] = { '{"value":"caf\xe9"}', "Latin-1" },
    ["text for an integer"] = { '{"value":"x"}', "64-bit integer", 'value = "integer"' },
    ["an integer past 64 bits"] = { '{"value":9223372036854775808}', "64-bit integer", 'value = "integer"' },
    ["a readable value for msgpack"] = { '{"value":1}', "value_base64", 'value = "msgpack"' },
  } do
    it("stops at " .. name .. " with file and line, after the records before it", function()
      local folder = fixture.job(fixture.FORWARD, { serdes = case[3] })
      local result = read(folder, lines { '{"key":"a"}', "", case[1], '{"key":"b"}' }, "--input-format records")
      assert.are.equal('{"stream":"out","key":"a"}\n', expect(result, 1, "in.jsonl:3: ", case[2]))
    end)
  end

  it("delivers the batch that came before a bad line", function()
    local folder = fixture.job("", { more = [[
      Task.process = nil
      function Task:put(records, collector) collector:send("out", nil, #records) end]] })
    local result = read(folder, "{}\n{}\nbad\n", "--input-format records --output-format values")
    assert.are.equal("2\n", expect(result, 1, "in.jsonl:3"))
  end)
end)

describe("the kcat format", function()
  it("replays keys, payloads, timestamps and headers, raw bytes among them", function()
    local text = lines {
      '{"topic":"t","partition":3,"offset":70,"tstype":"create","ts":5,"broker":1,'
        .. '"headers":["tag","1","tag","\xff","none",null],"key":"\xfe\\u0001\\n","payload":"{\\"a\\":\\"é\\"}"}',
      '{"topic":"t","partition":3,"offset":71,"tstype":"unknown","ts":-1,"key":null,"payload":null}',
      '{"ts":6,"headers":{"old":"style"},"key":"\\ud83d\\ude00","payload":""}',
    }
    assert.are.equal(lines {
      '{"stream":"out","key_base64":"/gEK","value":{"a":"é"},"timestamp":5,"headers":[{"name":"tag","value":"1"},'
        .. '{"name":"tag","value_base64":"/w=="},{"name":"none"}]}',
      '{"stream":"out"}',
      '{"stream":"out","key":"😀","value_base64":"","timestamp":6,"headers":[{"name":"old","value":"style"}]}',
    }, expect(read(fixture.job(fixture.FORWARD), text, "--input-format kcat"), 0))
  end)

  it("refuses lines that kcat did not print", function()
    local result = read(fixture.job(fixture.FORWARD), '{"key":"a","value":1}', "--input-format kcat")
    expect(result, 1, "in.jsonl:1", "payload")
  end)
end)
