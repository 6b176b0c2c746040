local command = require "spec.support.command"
local fixture = require "spec.files.fixture"

local expect, read = fixture.expect, fixture.read

after_each(command.clean_up)

local function utf16(text, order)
  local units = {}
  for _, code in utf8.codes(text) do
    local above = code - 0x10000
    units[#units + 1] = above < 0 and string.pack(order .. "I2", code)
      or string.pack(order .. "I2I2", 0xd800 | above >> 10, 0xdc00 | above & 0x3ff)
  end
  return table.concat(units)
end

local BOM = "\u{feff}"
-- In UTF-16, U+010A and U+0A0A hold the byte of a newline.
local CLEAN = '{"value":"é\u{10a}\u{a0a}"}\n{"value":"😀"}\n{"value":3}\n'
local CRLF = CLEAN:gsub("\n", "\r\n")

describe("a file as people save it", function()
  for name, text in pairs {
    ["CRLF"] = CRLF,
    ["a BOM"] = BOM .. CLEAN,
    ["a BOM on each line, from files that were joined"] = CLEAN:gsub("[^\n]+", BOM .. "%0"),
    ["blank lines"] = "\n \t\r\n" .. CLEAN:gsub("\n", "\n\n"),
    ["no last newline"] = CLEAN:sub(1, -2),
    ["UTF-16 from Windows"] = utf16(BOM .. CRLF, "<"),
    ["big-endian UTF-16"] = utf16(BOM .. CLEAN:sub(1, -2), ">"),
  } do
    it("gives the clean file's result with " .. name, function()
      local folder = fixture.job(fixture.OFFSETS)
      for _, flags in ipairs { "--input-format records", "--input-format values" } do
        local clean = expect(read(folder, CLEAN, flags), 0)
        assert.are.equal(3, #command.lines(clean))
        assert.are.equal(clean, expect(read(folder, text, flags), 0))
      end
      local piped = command.shell('cat in.jsonl | "$NEAP" run . --input events=-', { cwd = folder })
      assert.are.equal(expect(read(folder, CLEAN), 0), expect(piped, 0))
    end)
  end

  local PRETTY = '{\n  "value": 1\n}\n{\n  "value": 2\n}\n'
  for name, case in pairs {
    ["pretty-printed documents"] = { PRETTY, "pretty-printed" },
    ["a pretty-printed document in UTF-16"] = { utf16(BOM .. PRETTY, "<"), "pretty-printed" },
    ["a long pretty-printed document"] = { '{"value": [\n' .. ("  1,\n"):rep(50000) .. "1]}", "pretty-printed" },
    ["an array over several lines"] = { '[\n{"value":1},\n{"value":2}\n]\n', "JSON array" },
    ["an array on one line"] = { '[{"value":1},{"value":2}]\n', "JSON array" },
    ["gzip"] = { "\x1f\x8b\8\0\0\0\0\0\0\3\x33\xe4\2\0\x53\xfc\x51\x67\2\0\0\0", "gzip" },
    ["UTF-16 with no BOM"] = { utf16(CLEAN, "<"), "not text" },
    ["big-endian UTF-16 with no BOM, on one line"] = { utf16("1\n", ">"), "not text" },
    ["the bytes of a picture"] = { "\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text" },
    ["UTF-32"] = { "\xff\xfe\0\0001\0\0\0", "UTF-32" },
    ["half a character in UTF-16"] = { "\xff\xfe\0\xd8\n\0", "UTF-16" },
    ["carriage returns alone"] = { (CLEAN:gsub("\n", "\r")), "carriage return" },
  } do
    it("is refused by name, even under skip, when it has " .. name, function()
      local folder = fixture.job(fixture.ECHO)
      for _, format in ipairs { "records", "values" } do
        local result = read(folder, case[1], "--set task.on.error=skip --input-format " .. format)
        assert.are.equal("", expect(result, 1, "in.jsonl:1: ", case[2]))
      end
    end)
  end

  it("is refused when a pipe turns out to hold one array", function()
    local script = [[echo '[{"a":1},{"a":2}]' | "$NEAP" run . --input events=-]]
    expect(command.shell(script, { cwd = fixture.job "" }), 1, "standard input:1: ", "JSON array")
  end)

  it("names the encoding when a value is in Latin-1", function()
    expect(read(fixture.job(fixture.ECHO), '"caf\xe9"\n'), 1, "UTF-8", "offset 0")
  end)

  it("may have arrays as its records", function()
    local text = '[{"a":1},{"a":2}]\n[{"a":3},{"a":4}]\n'
    assert.are.equal(text, expect(read(fixture.job(fixture.ECHO), text, "--output-format values"), 0))
  end)

  it("leaves a bad first line among good ones to the error policy", function()
    for _, bad in ipairs { '{"a":', "{", "[", '{"a":[1,', "not JSON", '"\xff"', "\0\0\0{}" } do
      local text = bad .. '\n{"b":1}\n{"b":2}\n'
      local result = read(fixture.job(fixture.ECHO), text, "--set task.on.error=skip --output-format values")
      assert.are.equal('{"b":1}\n{"b":2}\n', expect(result, 0))
    end
  end)

  it("may be empty", function()
    for _, text in ipairs { "", BOM, "\n", "\xff\xfe" } do
      assert.are.equal("", expect(read(fixture.job(fixture.ECHO), text), 0))
    end
  end)
end)

describe("a file in UTF-16", function()
  local KEEP = "--state-dir state --output-format values"

  for name, order in pairs { little = "<", big = ">" } do
    it("is resumed after its checkpoint, when " .. name .. "-endian", function()
      local folder = fixture.job(fixture.OFFSETS)
      assert.are.equal('"0:é"\n', expect(read(folder, utf16(BOM .. "é\r\n", order), KEEP), 0))
      assert.are.equal('"1:😀"\n', expect(read(folder, utf16(BOM .. "é\r\n😀\r\n", order), KEEP), 0))
    end)

    it("is followed through a write that ends inside a character, when " .. name .. "-endian", function()
      local text = utf16(BOM .. "first\n😀\n", order)
      local folder = fixture.job(fixture.OFFSETS, { files = { log = text:sub(1, -4) } })
      local process = fixture.spawn(folder, "--input events=log --until never")
      process:wait_for_records(1)
      command.append(folder .. "/log", text:sub(-3))
      assert.are.equal("1:😀", process:wait_for_records(2)[2].value)
      expect(process:stop(), 0)
    end)
  end
end)

describe("the length of a line", function()
  local LIMIT = 64 * 1024 * 1024
  local function job() return fixture.job 'collector:send("out", nil, envelope.offset)' end

  it("may be 64 MiB, and no more", function()
    local longest = ("x"):rep(LIMIT)
    local result = read(job(), longest .. "\r\n" .. longest .. "x\n", "--output-format values")
    assert.are.equal("0\n", expect(result, 1, "in.jsonl:2: ", "64 MiB"))
  end)

  it("is refused without waiting for its end", function()
    expect(fixture.run(job(), "--input events=/dev/zero"), 1, "/dev/zero:1: ", "64 MiB")
  end)
end)
