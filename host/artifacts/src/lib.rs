//! Downloads, checked and cached by content.
