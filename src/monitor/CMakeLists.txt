stepscope_library(monitor base catalog endpoint engines handover logs metrics net otlp secrets sensors snapshot wrapper
                  tomlplusplus::tomlplusplus)
