# What conf/model/small_cnn.yaml leaves to the kind of data.
digits:
  epochs: ${if_picked:80,${if_quantized:${if_attacked:10,32},${if_attacked:20,13}}}
  model: # Ink is black or white, so a steep contrast loses little, and it flattens small changes.
    contrast: ${if_picked:${if_attacked:12,4},${if_quantized:${if_attacked:12,4},12}}
    lr: ${if_picked:${if_attacked:2e-3,3e-3},${if_quantized:6e-4,${if_attacked:1.5e-3,5e-3}}}
    channels: ${if_picked:${if_attacked:[16,32],[16,32,64]},${if_quantized:[8,16]}}
    hidden: ${if_picked:[128],${if_quantized:[]}}
