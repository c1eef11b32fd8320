{
    /// The swap file and the spill area.
    struct Memory(&'static [u8], Vec<u8>);

    impl NAME::Device for Memory {
        fn read(&mut self, offset: u64, to: &mut [u8]) -> Result<(), NAME::Error> {
            Ok(to.copy_from_slice(&self.0[offset as usize..][..to.len()]))
        }

        fn read_spill(&mut self, offset: u64, to: &mut [u8]) -> Result<(), NAME::Error> {
            Ok(to.copy_from_slice(&self.1[offset as usize..][..to.len()]))
        }

        fn write_spill(&mut self, offset: u64, from: &[u8]) -> Result<(), NAME::Error> {
            Ok(self.1[offset as usize..][..from.len()].copy_from_slice(from))
        }
    }

    Memory(CONTENTS, vec![0xff; NAME::SPILL_BYTES as usize])
}
