id: blindarray_array_display
label: QT GUI Array Display
category: "[Blind Array]"
flags: [python, need_qt_gui]

parameters:
- id: history
  label: History (s)
  dtype: real
  default: "30"
- id: gui_hint
  label: GUI Hint
  dtype: gui_hint
  hide: part

inputs:
- id: detection
  domain: message
  optional: true
- id: mixing
  domain: message
  optional: true
- id: bearings
  domain: message
  optional: true
- id: separation
  domain: message
  optional: true

asserts:
- ${ history > 0 }

templates:
  imports: from gnuradio import blindarray
  make: |-
    blindarray.array_display(history=${history})
    ${gui_hint() % 'self.{}.widget'.format(id)}

documentation: |-
  Shows the count over time, a row for each source, a compass and the channels' health.

  Input: any of the messages of Improper Source Detector, GGF Identify, Direction Finder and Separate Sources.

  History: seconds that the count chart spans.

file_format: 1
