# What conf/model/small_cnn.yaml leaves to the kind of data.
digits:
  epochs: ${if_quantized:${if_attacked:10,32},${if_attacked:20,13}}
  model: # Ink is black or white, so a steep contrast loses little, and it flattens small changes.
    contrast: ${if_quantized:${if_attacked:12,4},12}
    lr: ${if_quantized:6e-4,${if_attacked:1.5e-3,5e-3}}
