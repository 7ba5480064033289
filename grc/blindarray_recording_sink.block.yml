id: blindarray_recording_sink
label: Array Recording Sink
category: "[Blind Array]"
flags: [python]

parameters:
- id: path
  label: File
  dtype: file_save
- id: num_channels
  label: Channels
  dtype: int
  default: "4"
- id: sample_rate
  label: Sample rate (Hz, 0 = tags)
  dtype: real
  default: "0"
  hide: part
- id: frequency
  label: Frequency (Hz, 0 = tags)
  dtype: real
  default: "0"
  hide: part
- id: overwrite
  label: Overwrite
  dtype: bool
  default: "False"
  options: ["False", "True"]
  option_labels: ["No", "Yes"]

inputs:
- domain: stream
  dtype: complex
  multiplicity: ${ num_channels }

asserts:
- ${ 1 <= num_channels <= 64 }
- ${ sample_rate >= 0 }
- ${ frequency >= 0 }

templates:
  imports: from gnuradio import blindarray
  make: |-
    blindarray.recording_sink(
        ${path}, ${num_channels}, sample_rate=${sample_rate}, frequency=${frequency}, overwrite=${overwrite})

documentation: |-
  Records the channels as one SigMF recording of 8 bytes a sample and channel, with a capture at each overflow and retune. After a kill or a full disk, what was written still opens.

  Input: a complex stream for each channel.

  File: the name, with or without a SigMF suffix.
  Sample rate, Frequency: in Hz; 0 takes them from the tags. Give them behind a decimator or a frequency shift.
  Overwrite: with No, the flowgraph refuses to start if the recording exists.

file_format: 1
