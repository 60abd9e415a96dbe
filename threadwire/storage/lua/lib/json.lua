-- Replies are JSON. Users' JSON is spliced in as text, because cjson would alter its numbers and empty arrays.

-- `plain` must not be empty.
local function json_object(plain, spliced)
  local parts = {string.sub(cjson.encode(plain), 1, -2)}
  for name, json in pairs(spliced) do
    if json then parts[#parts + 1] = ',"' .. name .. '":' .. json end
  end
  return table.concat(parts) .. '}'
end

local function json_array(items)
  return '[' .. table.concat(items, ',') .. ']'
end

local function with_field(object, name, number)
  return '{"' .. name .. '":' .. number .. ',' .. string.sub(object, 2)
end

local function words(text)
  local found = {}
  for word in string.gmatch(text or '', '%S+') do found[#found + 1] = word end
  return found
end
