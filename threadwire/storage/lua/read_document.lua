#!lua flags=no-writes
-- A document's stamp and body. Another user's is as good as missing.
--#include documents

local document = open_document()
if not document.stamp or not (reaches(document) or document.shared) then return {} end
return {document.stamp, read_field(document, 'body')}
