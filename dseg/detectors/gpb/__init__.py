"""The local cues of gPb (Arbeláez, Maire, Fowlkes and Malik, 2011, section 3)."""
