# bindings/text.c decodes and measures UTF-8 with utf8proc (Debian: libutf8proc-dev).
LIBRARIES += libutf8proc
