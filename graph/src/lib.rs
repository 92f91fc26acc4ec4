//! The computation graph of regraft: tensors, ops, builder, patches and text forms.
