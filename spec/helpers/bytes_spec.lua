local command = require "spec.support.command"
local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure
local base64, hash, hex, url = neap.base64, neap.hash, neap.hex, neap.url

local CASES = require "spec.helpers.peer" "binary"
for _, case in ipairs(CASES) do
  case.bytes, case.key = string.char(table.unpack(case.bytes)), string.char(table.unpack(case.key))
end

describe("neap.hash", function()
  it("agrees with Python's hashlib and hmac", function()
    for _, case in ipairs(CASES) do
      assert.are.same({ case.sha256, case.md5, case.hmac },
        { hash.sha256(case.bytes), hash.md5(case.bytes), hash.hmac_sha256(case.key, case.bytes) })
    end
  end)

  it("has XXH3 of 64 bits", function()
    -- The digests are from Python's xxhash.
    for size, digest in pairs {
      [0] = "2d06800538d394c2", [3] = "e4ba3228795dc9ef", [16] = "13ba5039476cd10a",
      [100] = "411d9368f9c30e07", [200] = "ac2bd404bce6c995", [5000] = "86bab6aca5d8f5e9",
    } do
      assert.are.equal(digest, hash.xxh3(("a"):rep(size)))
    end
  end)

  it("takes no number, since 1 and 1.0 would differ", function()
    for _, call in pairs(hash) do mentions(failure(call, 1, "text"), "string expected, got number") end
    mentions(failure(hash.hmac_sha256, "key"), "#2", "string expected")
  end)
end)

describe("neap.base64", function()
  it("agrees with Python, in both alphabets", function()
    for _, case in ipairs(CASES) do
      local unpadded = case.base64_url:gsub("=", "")
      assert.are.same({ case.base64, unpadded },
        { base64.encode(case.bytes), base64.encode(case.bytes, { url = true }) })
      local indented = case.base64_lines:gsub("\n", " \r\n\t")
      for _, text in ipairs { case.base64, case.base64_url, unpadded, case.base64_lines, indented } do
        assert.are.equal(case.bytes, base64.decode(text))
      end
    end
  end)

  for text, cause in pairs {
    ["QUJD!"] = "at byte 5, the text is not base64", ["QQ\0="] = "at byte 3, the text is not base64",
    ["QUé"] = "at byte 3, the text is not base64",
    ["QU D"] = "at byte 3, the text has a space, which may have been a '+'",
    ["QUJDR\n"] = "at byte 5, the text ends in the middle of a byte",
    ["QQ==QQ=="] = "at byte 5, the text goes on after",
    ["QUJD="] = "at byte 5, the text has padding", ["QUI=="] = "at byte 5, the text has padding",
    ["Q==="] = "at byte 2, the text has padding",
  } do
    it(("refuses %q"):format(text), function()
      mentions(failure(base64.decode, text), "neap.base64.decode: " .. cause)
    end)
  end

  it("refuses a wrong option", function()
    mentions(failure(base64.encode, "", { safe = true }), "unknown option 'safe'", "`url`")
    mentions(failure(base64.encode, "", { url = "no" }), "`url` must be true or false")
  end)
end)

describe("neap.hex", function()
  it("agrees with Python, and reads either case, a prefix and wrapped lines", function()
    for _, case in ipairs(CASES) do
      assert.are.equal(case.hex, hex.encode(case.bytes))
      local wrapped = case.hex:gsub(("."):rep(60), "%0\r\n") .. "\n"
      for _, text in ipairs { case.hex, "0x" .. case.hex:upper(), "\\x" .. case.hex, wrapped } do
        assert.are.equal(case.bytes, hex.decode(text))
      end
    end
  end)

  it("says where a text is wrong", function()
    mentions(failure(hex.decode, "abc"), "neap.hex.decode: at byte 3, the text ends in the middle of a byte")
    for text, at in pairs { abg0 = 3, ab0g = 4, ["ab cd"] = 3, ["a\0"] = 2 } do
      mentions(failure(hex.decode, text), ("at byte %d, the text is not hexadecimal"):format(at))
    end
  end)
end)

describe("neap.url", function()
  it("agrees with Python's quote and quote_plus", function()
    for _, case in ipairs(CASES) do
      assert.are.same({ case.url, case.form }, { url.encode(case.bytes), url.encode(case.bytes, { form = true }) })
      assert.are.same({ case.bytes, case.bytes }, { url.decode(case.url), url.decode(case.form, { form = true }) })
    end
  end)

  it("takes '+' for a space only in a form, and decodes once", function()
    assert.are.equal("a+b é/é%20", url.decode "a+b%20%c3%A9/é%2520")
    assert.are.equal("a b+", url.decode("a+b%2B", { form = true }))
  end)

  it("says where an escape is wrong", function()
    for _, text in ipairs { "100%", "100%2", "100%zz", "100% a" } do
      mentions(failure(url.decode, text), "neap.url.decode: at byte 4, the text has a '%' without two")
    end
  end)
end)

describe("neap.uuid", function()
  after_each(command.clean_up)

  it("has version 4's form, and every other digit is random", function()
    local seen, count = {}, 0
    for _ = 1, 1000 do
      local id = neap.uuid()
      assert(id:find(("^xxxxxxxx%-xxxx%-4xxx%-[89ab]xxx%-xxxxxxxxxxxx$"):gsub("x", "[0-9a-f]"), 1), id)
      for at, digit in id:gmatch "()(%x)" do
        if not seen[at .. ":" .. digit] then seen[at .. ":" .. digit], count = true, count + 1 end
      end
    end
    assert.are.equal(30 * 16 + 1 + 4, count)
  end)

  it("differs between two runs that seed math.random alike", function()
    local folder = command.folder { ["id_spec.lua"] = 'math.randomseed(1); print("id " .. require("neap").uuid())' }
    local function run()
      local result = command.run({ "test", "id_spec.lua" }, { cwd = folder })
      return assert((result.stdout .. result.stderr):match "id (%S+)")
    end
    assert.are_not.equal(run(), run())
  end)
end)
