"""Only what models saved by earlier releases need to keep their answers. The store imports it."""
