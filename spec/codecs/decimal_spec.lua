local neap = require "neap"
local script = require "spec.support.script"
local D, json = neap.decimal, neap.json
local run, mentions, failure = script.run, script.mentions, script.failure

local AMOUNT = "1234567890.123456789"

local function is(expected, decimal)
  assert.are.same({ "decimal", expected }, { math.type(decimal), tostring(decimal) })
end

describe("a JSON number", function()
  after_each(script.close_all)

  it("keeps its digits through a filter", function()
    local job = script.start {
      job = { inputs = { payments = {} } },
      modules = { task = [[return { process = function(_, envelope, collector)
        if envelope.value.amount > 100 then collector:send("out", nil, envelope.value) end
      end }]] },
    }
    local text = ('{"amount":%s}'):format(AMOUNT)
    job:send("payments", nil, nil, { raw_value = text })
    assert.are.same({ text }, script.sent(job, "out", "raw_value"))
  end)

  it("is a float if a double prints as it", function()
    for text in ([[0.10 1.50 1e3 -0.0 0.30000000000000004 0.10000000000000001 0.07000000000000001 4.9E-324
      1.500000000000000000 0.300000000000000040000 1.9999999999999998E23 1e23 12345678901234568.0 5e-324
      1.7976931348623157e308 100000000000000000000.0 0.000000000000000000000000 5.684341886080802e-14]]):gmatch "%S+" do
      local number = json.decode(text)
      assert.are.same({ text, "float", tonumber(text) }, { text, math.type(number), number })
    end
  end)

  it("is a decimal with the same text if none does", function()
    for text in ([[1234567890.123456789 99999999999999.99 9007199254740993.0 0.30000000000000003 3e-324 1E400
      1.000000000000000001 0.100000000000000010 -9223372036854775809 1.23456789012345678e-200]]):gmatch "%S+" do
      is(text, json.decode(text))
    end
  end)

  it("stays a float however printf or Neap wrote the double", function()
    math.randomseed(1)
    for round = 1, 5000 do
      local number = (math.random() + 0.01) * 10.0 ^ (round % 4 == 0 and math.random(-320, 300) or math.random(-12, 20))
      for _, text in ipairs { ("%.16e"):format(number), ("%.15e"):format(number), json.encode(number) } do
        if json.decode(text) ~= tonumber(text) then error(text .. " is no float") end
      end
    end
  end)

  it("that is a decimal serves a job as a float did", function()
    local job = script.start {
      job = { stores = { kept = {} }, outputs = { out = { key = "string", value = "string" } } },
    }
    run(job, ("x = neap.json.decode %q"):format(AMOUNT))
    run(job, "task:store('kept'):put('k', { x, neap.decimal '1.10', neap.decimal(5), [x] = true })")
    job:restart()
    local kept = run(job, "task:store('kept'):get 'k'")
    assert.are.same({ D(AMOUNT), D "1.10", D(5), [D(AMOUNT)] = true }, kept)
    is("1.10", kept[2])

    run(job, "x = task:store('kept'):get('k')[1]; collector:send('out', x, x)")
    local record = job:output("out")[1]
    assert.are.same({ AMOUNT, AMOUNT }, { record.raw_key, record.raw_value })
    assert.are.same({ 1234567890, "1234567890.12", tonumber(AMOUNT), 1234567891 }, run(job, [[
      local gauge = task.metrics:gauge "last"
      gauge:set(x)
      return { math.floor(x), ("%.2f"):format(x), gauge:value(), neap.retry(x).delay_ms }
    ]]))
  end)
end)

describe("neap.decimal", function()
  it("takes text, a number or a decimal", function()
    for given, expected in pairs {
      ["1.10"] = "1.10", ["+007.50"] = "7.50", ["-.5"] = "-0.5", ["5."] = "5", ["1E+3"] = "1E+3", [0.1] = "0.1",
      [math.mininteger] = "-9223372036854775808", [D "2.0"] = "2.0",
    } do
      is(expected, D(given))
    end
  end)

  it("refuses anything else, and does not show it", function()
    for _, text in ipairs { "", ".", "-", "+-1", "1e", "1e+", "1,5", " 1", "1 ", "0x10", "NaN", "1.2.3", "1\0" } do
      assert.matches("but got a string that is not a decimal number$", failure(D, text))
    end
    mentions(failure(D, 0 / 0), "NaN")
    mentions(failure(D, -math.huge), "infinity")
    mentions(failure(D, json.null), "neap.json.null")
    mentions(failure(D), "nil")
  end)

  it("adds, subtracts and multiplies exactly, with Lua's numbers on either side", function()
    is("0.3", D "0.1" + 0.2)
    is("3.10", 2 + D "1.10")
    is("-0.90", D "1.10" - "2")
    is("0.00", D "-1.10" + 1.1)
    is("2469135780.246913578", D(AMOUNT) * 2)
    is("3.7981", 0.19 * D "19.99")
    is("0.0000000001", D "1e-5" * D "1e-5")
    is("15e+997", D "1e999" * D "0.15")
    is("-" .. AMOUNT, -D(AMOUNT))
    is("0.0", -D "0.0")
    mentions(failure(function() return D(1) + json.null end), "decimal_spec.lua", "a decimal and neap.json.null")
  end)

  it("rounds and divides half to even", function()
    is("2.68", D("2.675"):round(2))
    is("2.66", D("2.665"):round(2))
    is("-2", D("-2.5"):round())
    is("0", D("-0.4"):round())
    is("5.00", D(5):round(2))
    is("1200", D(1250):round(-2))
    is("3.33", D(10):div(3, 2))
    is("-0.12", D(1):div("-8", 2))
    mentions(failure(D(1).div, D(1), 0.0, 2), "by zero")
    mentions(failure(D(1).div, D(1), 3), "how many places")
  end)

  it("has an exact floor division and remainder, which are integers where they can be", function()
    local id = json.decode "18446744073709551615"
    assert.are.same({ 5, 1844674407370955161, -5, -3 }, { id % 10, id // 10, id % -10, D "-2.5" // 1 })
    is("0.5", D "-2.5" % 1)
    is("18446744073709551615", id // 1)
  end)

  it("gives a float from `/` and `^`, and with infinity", function()
    assert.are.same({ tonumber(AMOUNT) / 3, 2.25, math.huge, math.huge }, {
      D(AMOUNT) / 3, D "1.5" ^ 2, D(1) + math.huge, D(1) // 0,
    })
  end)

  it("compares by value", function()
    assert.is_true(D "1.10" == D "11e-1" and D "-0" == D "0.0" and D(1) ~= D(-1) and D(1) ~= json.null)
    assert.is_true(D "0.1" <= 0.1 and D "0.1" >= 0.1 and D "0.100000000000000000001" > 0.1)
    assert.is_true(D "9223372036854775808" > math.maxinteger and -math.huge < D "-1e999" and D "1e999" < math.huge)
    assert.is_false(D(1) < 0 / 0 or D(1) >= 0 / 0)
    mentions(failure(function() return D(1) < "2" end), "compare a decimal with a string")
  end)

  it("is a number in JSON, and can be a table's key", function()
    local counts = { [json.decode(AMOUNT)] = D "1.10" }
    assert.are.equal(('{"%s":1.10}'):format(AMOUNT), json.encode(counts))
    is("1.10", counts[D(AMOUNT)])
  end)

  it("is refused at once where a result would be huge, but still compares", function()
    local long = json.decode("1." .. ("7"):rep(1000000))
    for _, work in ipairs {
      function() return D "1e999999999" + 1 end,
      function() return D("1e999999999"):round(2) end,
      function() return math.floor(D "1e999999999") end,
      function() return D "1e99999999999999999999" * 2 end,
      function() return long * long end,
      function() return D(("9"):rep(6000)) * D(("9"):rep(6000)) end,
    } do
      mentions(failure(work), "more than 10000 digits")
    end
    mentions(failure(long.round, long, 1 << 40), "the places must be")
    assert.is_true(D "1e-999999999" < long and long < 2 and long < D "1e999999999")
  end)

  it("does not grow for ever in a running average", function()
    local average = 0
    for _ = 1, 12000 do average = average * 0.9 + D(AMOUNT) * 0.1 end
    assert.is_true(#tostring(average) <= 110 and math.abs(average - D(AMOUNT)) < 1e-4)
  end)

  it("agrees with Python's decimal on seeded operands", function()
    local peer <close> = assert(io.popen "python3 spec/codecs/decimal_cases.py")
    local count = 0
    for line in peer:lines() do
      local a, b, places, expected = line:match "^(%S+) (%S+) (%S+) (.*)"
      a, b, places = D(a), D(b), tonumber(places)
      local results = { a + b, a - b, a * b, a:div(b, places), a:round(places), a // b, a % b, -a + b,
        D(tonumber(b) + 0.0):round(50), tostring(a < b), tostring(a <= b), tostring(a == a:round(places)) }
      assert.are.equal(expected, table.concat(results, " "), line)
      count = count + 1
    end
    assert.are.equal(3000, count)
  end)
end)

describe("Lua's library, given a decimal,", function()
  local x = D(AMOUNT)

  it("takes it for a number", function()
    local near = tonumber(AMOUNT)
    assert.are.same({ near, math.sqrt(near), math.log(near, 10), string.pack("d", near) },
      { tonumber(x), math.sqrt(x), math.log(x, 10), string.pack("d", x) })
    assert.are.same({ 0, 1, -1, 3 }, { math.floor(D "0.99999999999999999999"), math.ceil(D "1e-30"),
      math.floor(D "-1e-30"), math.tointeger(D "3.00") })
    assert.is_nil(math.tointeger(x))
    is(AMOUNT, math.abs(-x))
    is(AMOUNT, math.max(1, x, 2.5))
  end)

  it("joins and writes its digits", function()
    assert.are.equal(("<%s>1"):format(AMOUNT), "<" .. x .. ">" .. D(1))
    assert.are.equal("a," .. AMOUNT, table.concat({ 1, "a", x, {} }, ",", 2, 3))
    mentions(failure(table.concat, { x, {} }), "at index 2")
    local file <close> = io.tmpfile()
    file:write(x, "\n"):seek "set"
    assert.are.equal(AMOUNT, file:read "l")
  end)

  it("formats it exactly, as it does a float of that value", function()
    assert.are.equal("2.68 100% 18446744073709551615 " .. AMOUNT,
      ("%.2f %d%% %d %s"):format(D "2.675", 100, D "18446744073709551615", x))
    for format in ("%f|%.f|%8.2f|%-8.2f|%+08.1f|% .3f|%#.0f|%e|%g|%5d|%05i|%.4d"):gmatch "[^|]+" do
      for _, number in ipairs(format:find "[di]" and { 12, -12 } or { 12.5, -1.125 }) do
        assert.are.equal(("<" .. format .. ">"):format(number), ("<" .. format .. ">"):format(D(number)))
      end
    end
    mentions(failure(string.format, "%d", x), "no integer representation")
    mentions(failure(string.format, "%y %", x, x), "invalid conversion")
  end)
end)
