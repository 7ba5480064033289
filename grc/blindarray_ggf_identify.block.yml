id: blindarray_ggf_identify
label: GGF Identify
category: "[Blind Array]"
flags: [python]

parameters:
- id: num_channels
  label: Channels
  dtype: int
  default: "4"
- id: frame_len
  label: Frame (samples)
  dtype: int
  default: "4096"
- id: count_from
  label: Source count
  dtype: enum
  default: auto
  options: [auto, fixed, input]
  option_labels: [Count them, Fixed, From the count port]
- id: num_sources
  label: Sources
  dtype: int
  default: "2"
  hide: ${ 'none' if count_from == 'fixed' else 'all' }
- id: method
  label: Method
  dtype: enum
  default: "'auto'"
  options: ["'auto'", "'ggf-als'", "'ggf-tals'"]
  option_labels: [Auto, GGF-ALS, GGF-TALS]
- id: live
  label: Live
  dtype: bool
  default: "False"
  options: ["False", "True"]
  option_labels: ["No", "Yes"]
- id: memory
  label: Memory (frames)
  dtype: int
  default: "100"
  hide: part
- id: publish_interval
  label: Publish every (frames)
  dtype: int
  default: "1"
  hide: part
- id: seed
  label: Seed
  category: Solver
  dtype: int
  default: "0"
  hide: part
- id: num_points
  label: Processing points K
  category: Solver
  dtype: int
  default: "100"
  hide: ${ 'part' if 'ggf' in method else 'all' }
- id: core_rank
  label: Core rank L
  category: Solver
  dtype: raw
  default: None
  hide: ${ 'part' if 'tals' in method else 'all' }
- id: tolerance
  label: Tolerance
  category: Solver
  dtype: real
  default: "1e-5"
  hide: ${ 'part' if 'ggf' in method else 'all' }

inputs:
- label: frames
  domain: stream
  dtype: complex
  vlen: ${ num_channels * frame_len }
- label: count
  domain: stream
  dtype: int
  hide: ${ count_from != 'input' }

outputs:
- label: frames
  domain: stream
  dtype: complex
  vlen: ${ num_channels * frame_len }
  optional: true
- id: mixing
  domain: message
  optional: true

asserts:
- ${ 2 <= num_channels <= 64 }
- ${ 16 <= frame_len <= 1048576 }
- ${ 0 <= num_sources <= 16 }
- ${ memory >= 1 }
- ${ publish_interval >= 1 }
- ${ seed >= 0 }
- ${ 2 <= num_points <= 10000 }
- ${ core_rank is None or 1 <= core_rank <= num_points }
- ${ 0 < tolerance < 1 }

templates:
  imports: from gnuradio import blindarray
  make: |-
    blindarray.ggf_identify(
        ${num_channels}, ${frame_len}, num_sources=${ num_sources if count_from == 'fixed' else repr(str(count_from)) },
        method=${method}, live=${live}, memory=${memory}, publish_interval=${publish_interval},
        seed=${seed}, num_points=${num_points}, core_rank=${core_rank}, tolerance=${tolerance})
  callbacks:
  - set_num_sources(${ num_sources if count_from == 'fixed' else repr(str(count_from)) })
  - set_memory(${memory})
  - set_publish_interval(${publish_interval})

documentation: |-
  Blindly estimates how each source reaches the antennas (the mixing matrix), also with more sources than antennas, and follows the sources over time. It needs no calibration.

  Input: frames from Array Vectorize; with "From the count port", also the detector's count.

  Output: the mixing message; and the same frames, tagged with it, for Separate Sources.

  Source count: "Count them" finds proper and improper sources. The detector's count leaves the proper ones out.
  Sources: 0 to 16.
  Method: Auto is the most accurate. The others use the GGF tensor alone.
  Live: never hold the radio up; work on the newest frames and count those skipped.
  Memory: the time constant, in frames, over which a steady source is averaged.
  Publish every: frames between messages. A change of sources is published at once.
  Seed: for the processing points and the starting columns.
  Processing points K, Core rank L, Tolerance: the size of the GGF tensor, that of its Tucker core (None is automatic), and the relative fall in cost at which the fit stops.

file_format: 1
